"""A site's answer to a `Train` task."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from morphfed.client.inputs import Inputs
from morphfed.client.training.batches import bag_logits
from morphfed.client.training.epoch import train_epochs
from morphfed.client.training.optimiser import LocalState, Optimiser
from morphfed.client.training.patients import Patients, gather_patients
from morphfed.client.training.private import train_privately
from morphfed.client.training.states import LocalStates
from morphfed.client.training.step import Objective
from morphfed.client.training.workers import side_by_side
from morphfed.common.differential_privacy import noise_and_epsilon
from morphfed.common.fixed_point import EXACT_BITS, UPDATE_BITS, to_fixed
from morphfed.common.hardware import best_device, upload
from morphfed.common.models.network import Blueprint, Network, blueprints, split_joined
from morphfed.common.plan.learning import Arm
from morphfed.common.plan.study import Plan
from morphfed.common.plan.training import TrainingPlan
from morphfed.common.protocol.messages import Addend
from morphfed.common.protocol.tasks import FoldModel, FoldSizes, Train
from morphfed.common.seeds import seeded
from morphfed.common.training_sums import LOSSES


class Trainer:
    def __init__(
        self,
        name: str,
        plan: Plan,
        blueprints: Mapping[str, Blueprint],
        patients: Mapping[str, Patients],
        folder: Path,
    ) -> None:
        self.name, self.plan, self.blueprints, self.patients = name, plan, blueprints, patients
        self._states, self._summed = LocalStates(folder), len(self.plan.sites.train)
        self._noise = noise_and_epsilon(self.plan)[0] if self.plan.privacy else 0

    @classmethod
    def of(cls, sites: Sequence[Inputs], folder: Path) -> Self:
        """For one site's patients or, as the pooled yardstick, for several sites' as one."""
        shapes = blueprints(sites[0].plan, sites[0].widths)
        patients = {arm: gather_patients(sites, shape) for arm, shape in shapes.items()}
        return cls("+".join(site.site for site in sites), sites[0].plan, shapes, patients, folder)

    def train(self, task: Train, weights: NDArray[np.float32]) -> Addend:
        lengths = [self.blueprints[model.arm].size for model in task.models]
        update = np.zeros(len(weights), np.int32)
        starts, updates = split_joined(weights, lengths), split_joined(update, lengths)
        losses = side_by_side(
            lambda at: self._train_one(task, task.models[at], starts[at], updates[at]),
            range(len(lengths)),
        )
        return Addend(to_fixed(np.concat(losses), EXACT_BITS, self._summed, np.int64), update)

    def _train_one(
        self, task: Train, model: FoldModel, start: NDArray[np.float32], update: NDArray[np.int32]
    ) -> NDArray[np.float64]:
        """Fill `update` and return the losses, each as this site's share of the pooled mean."""
        blueprint, patients = self.blueprints[model.arm], self.patients[model.arm]
        fold, sizes, losses = model.fold, task.sizes[model.fold], np.zeros(len(LOSSES))
        weights = torch.tensor(start, device=best_device())
        network = blueprint.backed_by(weights)
        privacy, count = self.plan.privacy, int(patients.training[:, fold].sum())
        if not privacy:
            losses[0] = _validation_loss(network, patients, fold, sizes, blueprint.arm.training)
        if task.round == blueprint.arm.training.rounds or not (count or privacy):
            return losses
        state = self._state(blueprint, model, task.round)
        objective, optimiser = self._round(blueprint.arm, network.train(), state, model, task.round)
        if privacy:
            share = 1 / self._summed  # a share by patients would itself depend on them
            train_privately(objective, optimiser, privacy, self._noise)
        else:
            share = count / (sizes.all_training if blueprint.intervals else sizes.training)
            losses[1:] = train_epochs(objective, optimiser).cpu().numpy() * share
        self._states.save(state, model, task.round + 1)
        change = weights.cpu().numpy()
        change -= start
        change *= share
        update[:] = to_fixed(change, UPDATE_BITS, self._summed, np.int32)
        return losses

    def _state(self, blueprint: Blueprint, model: FoldModel, round: int) -> LocalState:
        if round:
            return self._states.load(model, round)
        state = LocalState.initial(blueprint, seeded(self.plan.seed, "head", self.name, model.fold))
        return LocalState(**{name: part.to(best_device()) for name, part in vars(state).items()})

    def _round(
        self,
        arm: Arm,
        network: Network,
        state: LocalState,
        model: FoldModel,
        round: int,
    ) -> tuple[Objective, Optimiser]:
        plan = arm.training
        rng = seeded(self.plan.seed, "train", self.name, model.fold, round)
        if self.plan.privacy:
            rng = np.random.default_rng()  # seeded by the operating system
        patients, progress = self.patients[model.arm], round / plan.rounds
        objective = Objective(arm, network, state.head, patients, model.fold, rng, progress)
        rate = plan.learning_rate * (1 + math.cos(math.pi * progress)) / 2
        return objective, Optimiser(network, objective.context.head, state, plan, rate)


def _validation_loss(
    network: Network, patients: Patients, fold: int, sizes: FoldSizes, plan: TrainingPlan
) -> float:
    members = np.flatnonzero(patients.validation[:, fold])
    logits = bag_logits(network, patients.bags, patients.columns, members)
    with torch.no_grad():
        outcomes = upload(patients.outcomes(members), logits.device)
        losses = network.losses(logits, outcomes).double().cpu().numpy()
    if len(network.baseline):
        return float(losses.sum() / sizes.all_validation)
    if plan.survival_loss != "weighted":
        # Weighing the classes equally here would count learning their true shares as getting worse.
        return float(losses.sum() / (sizes.validation_positives + sizes.validation_negatives))
    positive = patients.label[members] == 1
    class_sizes = np.where(positive, sizes.validation_positives, sizes.validation_negatives)
    return float((losses / class_sizes).sum() / 2)
