"""What an aggregator is. Subclass `Aggregator` to add one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from morphfed.common.errors import InputError
from morphfed.common.plan.learning import ModelPlan

# Row counts are rounded up to this, since each new matrix shape has a kernel compiled for it.
ROW_STEP = 32
USUAL_WIDTH = 768  # of features and layers; `max_tiles` is stated for it


@dataclass(frozen=True)
class Pass:
    """What training adds to a forward pass. Scoring passes none of it."""

    rng: np.random.Generator | None = None  # the only source of randomness; folds run in threads
    labels: Tensor | None = None  # of the bags: 1, 0, or NaN where unknown
    progress: float = 0  # the share of the planned rounds that is done
    teacher: Aggregator | None = None  # the round's starting weights, if `needs_teacher`
    head: nn.Module | None = None  # the site's projection head, if `contrasts`
    picks: Tensor | None = None  # the rows to project


@dataclass(frozen=True)
class Output:
    logits: Tensor  # one for each bag, in float32
    penalty: Tensor | None = None  # the model's own further loss, weighted and summed over bags
    z: Tensor | None = None


@dataclass(frozen=True)
class TileWeights:
    """What each tile of one bag did, in float32."""

    attention: Tensor  # adds up to 1
    parts: Tensor | None = None  # add up to the logit; None where it is no sum over tiles

    @classmethod
    def of_pooling(cls, scores: Tensor, tile_logits: Tensor) -> TileWeights:
        """For a linear classifier on the mean of rows that are weighted by their scores."""
        attention = scores.float().softmax(0)
        return cls(attention, attention * tile_logits[:, 0])


class Aggregator(nn.Module):
    """Its whole state is its parameters: it holds no buffers, and no statistics of a batch."""

    defaults: ClassVar[Mapping[str, float]] = {}  # the keys of the plan's `model.options`
    # The bag that fills the memory budget, in float32. A larger one is refused before training.
    max_tiles: ClassVar[int] = 400_000
    needs_teacher: ClassVar[bool] = False
    contrasts: ClassVar[bool] = False

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__()
        if unknown := set(plan.options) - set(self.defaults):
            raise InputError(
                f"The plan gives {plan.name} the option '{min(unknown)}'. "
                f"Its options are: {', '.join(self.defaults) or 'none'}."
            )
        self.options = {**self.defaults, **plan.options}
        self._name = plan.name
        self._widest = max(USUAL_WIDTH, width, plan.hidden_width, plan.attention_width)

    def option(self, name: str, least: float, most: float) -> float:
        if not least <= (value := self.options[name]) <= most:
            raise InputError(
                f"The plan gives {self._name} '{name}: {value:g}'. Choose {least:g} to {most:g}."
            )
        return value

    def whole_option(self, name: str, least: int, most: int) -> int:
        if (value := self.option(name, least, most)) % 1:
            raise InputError(
                f"The plan gives {self._name} '{name}: {value:g}'. Choose a whole number."
            )
        return int(value)

    def memory_share(self, sizes: Sequence[int]) -> float:
        """How much of the budget, which all fold models share, a pass over these bags takes."""
        return sum(sizes) / self.max_tiles * self._widest / USUAL_WIDTH

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        """The bags are the first rows of `tiles`, whose type is the precision to compute in."""
        raise NotImplementedError

    def explain(self, tiles: Tensor) -> TileWeights | None:
        """For one bag with no padding. None if the model cannot tell."""
        return None


def padded(rows: int) -> int:
    return rows + -rows % ROW_STEP


def linear(rows: Tensor, layer: nn.Linear) -> Tensor:
    """The layer, in the precision of its input."""
    return affine(rows, layer.weight, layer.bias)


def affine(rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return (rows @ weight.to(rows.dtype).T).add_(bias.to(rows.dtype))
