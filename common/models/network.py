"""An arm's whole network: input scaling, an aggregator, clinical terms and a baseline hazard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from morphfed.common.models.aggregator import Aggregator, Output, Pass
from morphfed.common.models.columns import column_names
from morphfed.common.models.flat import backed_by, count_weights, initial_weights
from morphfed.common.models.survival import hazard_loss, horizon_loss
from morphfed.common.plan.aggregators import aggregators
from morphfed.common.plan.features import FeaturePlan
from morphfed.common.plan.learning import Arm
from morphfed.common.plan.study import Plan

# Adam moves every weight by about the learning rate a step. Wide layers add up many such moves;
# these few weights act alone, so they are magnified to keep pace.
LONE_WEIGHT_GAIN = 30


class Network(nn.Module):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.aggregator = blueprint.aggregator(blueprint.width, blueprint.arm.model)
        self.clinical = nn.Parameter(torch.zeros(blueprint.columns))
        self.baseline = nn.Parameter(torch.zeros(blueprint.intervals))
        # Fixed before training, for the features and then the columns.
        inputs = blueprint.width + blueprint.columns
        self.centre = nn.Parameter(torch.zeros(inputs), requires_grad=False)
        self.spread = nn.Parameter(torch.ones(inputs), requires_grad=False)
        self.width = blueprint.width

    @property
    def tile_scaling(self) -> tuple[Tensor, Tensor]:
        """The shift and factor that standardise tiles before they come to `forward`."""
        factor = 1 / self.spread[: self.width]
        return -self.centre[: self.width] * factor, factor

    def forward(
        self, tiles: Tensor, sizes: Sequence[int], columns: Tensor, context: Pass
    ) -> Output:
        output: Output = self.aggregator(tiles, sizes, context)
        if not len(self.clinical):
            return output
        scaled = (columns - self.centre[self.width :]) / self.spread[self.width :]
        terms = scaled.float().nan_to_num() @ self.clinical * LONE_WEIGHT_GAIN
        return replace(output, logits=output.logits + terms)

    def losses(self, logits: Tensor, outcomes: Tensor, *, focal: bool = False) -> Tensor:
        """Each bag's unweighted loss. The rows of `outcomes` are labels, follow-ups and events."""
        label, horizons, event = outcomes
        if not len(self.baseline):
            return horizon_loss(logits, label, focal=focal)
        return hazard_loss(self.hazard_logits(logits), horizons, event)

    def hazard_logits(self, logits: Tensor) -> Tensor:
        """Bags by intervals. The odds of an event are proportional between patients."""
        # At the start, about half of all patients survive the whole grid.
        start = -np.log(1.5 * len(self.baseline))
        return logits[:, None] + self.baseline * LONE_WEIGHT_GAIN + float(start)


@dataclass(frozen=True)
class Blueprint:
    """All that fixes the shape of an arm's network."""

    arm: Arm
    width: int
    columns: int
    intervals: int  # 0 unless it learns a hazard

    @classmethod
    def of(cls, arm: Arm, plan: Plan, widths: Mapping[FeaturePlan, int]) -> Blueprint:
        intervals = arm.training.intervals * plan.learns_hazard(arm)
        return cls(arm, widths[arm.features], len(column_names(arm, plan)), intervals)

    @cached_property
    def aggregator(self) -> type[Aggregator]:
        found: type[Aggregator] = aggregators()[self.arm.model.name].load()
        return found

    @cached_property
    def size(self) -> int:
        return count_weights(lambda: Network(self))

    def initial(self, rng: np.random.Generator) -> Tensor:
        return initial_weights(lambda: Network(self), rng)

    def backed_by(self, weights: Tensor) -> Network:
        return backed_by(lambda: Network(self), weights)


def split_joined[T: np.generic](joined: NDArray[T], lengths: Sequence[int]) -> list[NDArray[T]]:
    """Views of each model's part of an array that holds several."""
    if sum(lengths) != len(joined):
        raise ValueError("the weights do not fit the plan's models")
    return np.split(joined, np.cumsum(lengths)[:-1])


def blueprints(plan: Plan, widths: Mapping[FeaturePlan, int]) -> dict[str, Blueprint]:
    return {name: Blueprint.of(arm, plan, widths) for name, arm in plan.networks.items()}
