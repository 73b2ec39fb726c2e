"""The loss of a few anchors, each with its partners."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from morphfed.client.bags import pack
from morphfed.client.training.examples import Examples, draw_examples
from morphfed.client.training.patients import Patients
from morphfed.client.training.sampling import Indices, draw_pool
from morphfed.common.hardware import upload
from morphfed.common.models.aggregator import Pass, padded
from morphfed.common.models.aggregators.morphcontrast import ProjectionHead
from morphfed.common.models.contrast import auxiliary_losses
from morphfed.common.models.flat import backed_by
from morphfed.common.models.network import Network
from morphfed.common.plan.learning import Arm
from morphfed.common.plan.training import TrainingPlan


@dataclass(frozen=True)
class Objective:
    """It lasts for one round, as does its pool of partners."""

    arm: Arm
    network: Network
    head_weights: Tensor  # empty for a model without contrasts
    patients: Patients
    fold: int
    rng: np.random.Generator
    progress: float

    @property
    def plan(self) -> TrainingPlan:
        return self.arm.training

    @cached_property
    def context(self) -> Pass:
        head = teacher = None
        if len(self.head_weights):
            head = backed_by(partial(ProjectionHead, self.arm.model), self.head_weights)
        if self.network.aggregator.needs_teacher:
            teacher = deepcopy(self.network.aggregator).eval().requires_grad_(False)
        return Pass(self.rng, progress=self.progress, teacher=teacher, head=head)

    @cached_property
    def training(self) -> Indices:
        return np.flatnonzero(self.patients.training[:, self.fold])

    @cached_property
    def pool(self) -> tuple[Indices, Indices]:
        return draw_pool(self.training, self.patients.label, self.rng)

    @cached_property
    def _tile_scaling(self) -> tuple[Tensor, Tensor]:
        return self.network.tile_scaling

    def loss(self, anchors: list[int]) -> tuple[Tensor, Tensor]:
        """The total, and its survival, intra-patient, inter-patient and diversity terms.

        All are sums over the anchors.
        """
        patients, plan = self.patients, self.plan
        kept = [self._kept_rows(anchor) for anchor in anchors]
        bags = [patients.bags[anchor] for anchor in anchors]
        if plan.undersample:
            bags = [bag.subset(rows) for bag, rows in zip(bags, kept, strict=True)]
        outcomes = self._tensor(patients.outcomes(anchors))
        context, examples = replace(self.context, labels=outcomes[0]), None
        if context.head:
            examples = draw_examples(
                anchors, kept, patients, self.pool, plan.sampled_tiles, self.rng
            )
            picks = examples.row[examples.seat >= 0]
            context = replace(context, picks=self._tensor(np.resize(picks, padded(len(picks)))))
        tiles = pack(bags + (examples.partners if examples else []), *self._tile_scaling)
        columns = self._tensor(patients.columns[anchors])
        output = self.network(tiles, [len(bag) for bag in bags], columns, context)

        losses = self.network.losses(output.logits, outcomes, focal=plan.survival_loss == "focal")
        total = survival = losses @ self._tensor(patients.class_weight[anchors, self.fold]).float()
        auxiliary = losses.new_zeros(3)
        if examples:
            auxiliary = self._auxiliary(output.z, examples, tiles.dtype)
            total = total + auxiliary @ self._tensor(np.array(plan.auxiliary_weights, np.float32))
        if output.penalty is not None:
            total = total + output.penalty
        return total, torch.cat([survival[None], auxiliary]).detach()

    def _auxiliary(self, z: Tensor, examples: Examples, dtype: torch.dtype) -> Tensor:
        # Padding is not projected; it borrows some real tile's projection, and counts for nothing.
        place = ((examples.seat >= 0).cumsum() - 1).clip(0).reshape(examples.seat.shape)
        rows, seat, morphology = self._tensor(np.stack([place, examples.seat, examples.morphology]))
        z = z.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        outcome, classes = self._tensor(examples.outcome), int(examples.morphology.max()) + 1
        temperature = self.plan.temperature
        return auxiliary_losses(z, seat, morphology, outcome, classes, temperature, dtype).sum(0)

    def _kept_rows(self, anchor: int) -> Indices:
        """Under-sampling thins the larger class's bags until both classes bring as many tiles."""
        size, label = len(self.patients.bags[anchor]), self.patients.label
        if not self.plan.undersample or np.isnan(label[anchor]):
            return np.arange(size)
        own, other = ((label[self.training] == y).sum() for y in (label[anchor], 1 - label[anchor]))
        share = min(1, other / own) or 1
        return np.sort(self.rng.permutation(size)[: int(np.ceil(size * share))])

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return upload(values, self.network.centre.device)
