"""The loss of a few anchors, each with its partners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from morphfed.client.bags import pack
from morphfed.client.training.examples import Examples, draw_examples
from morphfed.client.training.optimiser import trained_parameters
from morphfed.client.training.patients import Patients
from morphfed.client.training.sampling import Indices, draw_pool
from morphfed.common.hardware import upload
from morphfed.common.models.aggregator import Pass, padded
from morphfed.common.models.aggregators.morphcontrast import ProjectionHead
from morphfed.common.models.contrast import auxiliary_losses
from morphfed.common.models.flat import backed_by
from morphfed.common.models.network import Blueprint, Network
from morphfed.common.plan.training import TrainingPlan


class Batch(NamedTuple):
    """All that is drawn for one pass, on the device."""

    tiles: Tensor
    sizes: Sequence[int]
    outcomes: Tensor  # the anchors', and their class weights as a last row
    columns: Tensor
    mask: Tensor | None = None
    # For the contrasts. See `Examples`.
    picks: Tensor | None = None
    layout: Tensor | None = None  # each sampled tile's place among the picks, seat and morphology
    seated_outcomes: Tensor | None = None
    classes: int = 0


def coarse(count: int) -> int:
    """Rounded up by at most a quarter, or to a multiple of 512, so that few shapes occur."""
    return count + -count % max(512, 1 << count.bit_length() >> 3)


@dataclass(frozen=True)
class Objective:
    """It lasts for one round, as does its pool of partners."""

    blueprint: Blueprint
    weights: Tensor
    head_weights: Tensor  # empty for a model without contrasts
    patients: Patients
    fold: int
    rng: np.random.Generator
    progress: float

    @property
    def plan(self) -> TrainingPlan:
        return self.blueprint.arm.training

    @cached_property
    def network(self) -> Network:
        return self.blueprint.backed_by(self.weights)

    @cached_property
    def context(self) -> Pass:
        head = teacher = None
        if len(self.head_weights):
            head = backed_by(partial(ProjectionHead, self.blueprint.arm.model), self.head_weights)
        if self.blueprint.aggregator.needs_teacher:
            teacher = self.blueprint.backed_by(self.weights.clone()).aggregator
            teacher.eval().requires_grad_(False)
        return Pass(self.rng, progress=self.progress, teacher=teacher, head=head)

    @cached_property
    def parameters(self) -> list[Tensor]:
        return [*trained_parameters(self.network, self.context.head).values()]

    @cached_property
    def training(self) -> Indices:
        return np.flatnonzero(self.patients.training[:, self.fold])

    @cached_property
    def pool(self) -> tuple[Indices, Indices]:
        return draw_pool(self.training, self.patients.label, self.rng)

    @cached_property
    def _tile_scaling(self) -> tuple[Tensor, Tensor]:
        return self.network.tile_scaling

    def draw(self, anchors: list[int], *, few_shapes: bool = False) -> Batch:
        patients, plan, device = self.patients, self.plan, self.weights.device
        round_up = coarse if few_shapes else padded
        kept = [self._kept_rows(anchor) for anchor in anchors]
        bags = [patients.bags[anchor] for anchor in anchors]
        if plan.undersample:
            bags = [bag.subset(rows) for bag, rows in zip(bags, kept, strict=True)]
        examples = None
        if self.context.head:
            examples = draw_examples(
                anchors, kept, patients, self.pool, plan.sampled_tiles, self.rng, round_up
            )
        weights = patients.class_weight[anchors, self.fold]
        batch = Batch(
            pack(bags + (examples.partners if examples else []), *self._tile_scaling, round_up),
            tuple(map(len, bags)),
            upload(np.vstack([patients.outcomes(anchors), weights], dtype=np.float32), device),
            upload(patients.columns[anchors], device),
        )
        return _with_contrasts(batch, examples, few_shapes) if examples else batch

    def loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The total, and its survival, intra-patient, inter-patient and diversity terms.

        All are sums over the anchors.
        """
        plan, focal = self.plan, self.plan.survival_loss == "focal"
        context = replace(
            self.context, labels=batch.outcomes[0], picks=batch.picks, mask=batch.mask
        )
        output = self.network(batch.tiles, batch.sizes, batch.columns, context)
        losses = self.network.losses(output.logits, batch.outcomes[:-1], focal=focal)
        total = survival = losses @ batch.outcomes[-1]
        auxiliary = losses.new_zeros(3)
        if batch.layout is not None and batch.seated_outcomes is not None:
            place, seat, morphology = batch.layout
            z = output.z.index_select(0, place.flatten()).unflatten(0, place.shape)
            described = (seat, morphology, batch.seated_outcomes, batch.classes)
            auxiliary = auxiliary_losses(z, *described, plan.temperature, batch.tiles.dtype).sum(0)
            for term, weight in zip(auxiliary, plan.auxiliary_weights, strict=True):
                total = total.add(term, alpha=weight)
        if output.penalty is not None:
            total = total + output.penalty
        return total, torch.cat([survival[None], auxiliary]).detach()

    def _kept_rows(self, anchor: int) -> Indices:
        """Under-sampling thins the larger class's bags until both classes bring as many tiles."""
        size, label = len(self.patients.bags[anchor]), self.patients.label
        if not self.plan.undersample or np.isnan(label[anchor]):
            return np.arange(size)
        own, other = ((label[self.training] == y).sum() for y in (label[anchor], 1 - label[anchor]))
        share = min(1, other / own) or 1
        return np.sort(self.rng.permutation(size)[: int(np.ceil(size * share))])


def _with_contrasts(batch: Batch, examples: Examples, few_shapes: bool) -> Batch:
    real, device = examples.seat >= 0, batch.tiles.device
    picks, classes = examples.row[real], int(examples.morphology.max()) + 1
    # Padding is not projected; it borrows some real tile's projection, and counts for nothing.
    place = (real.cumsum() - 1).clip(0).reshape(real.shape)
    return batch._replace(
        picks=upload(np.resize(picks, real.size if few_shapes else padded(len(picks))), device),
        layout=upload(np.stack([place, examples.seat, examples.morphology]), device),
        seated_outcomes=upload(examples.outcome, device),
        classes=classes + -classes % 8 if few_shapes else classes,
    )
