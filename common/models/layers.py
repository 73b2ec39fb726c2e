"""Small parts that several aggregators share."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from morphfed.common.models.aggregator import Pass
from morphfed.common.models.dropout import Drop, dropout
from morphfed.common.models.fused_attention import FusedHidden
from morphfed.common.models.ragged import membership
from morphfed.common.plan.learning import ModelPlan

# A larger bag's self-attention is computed again for its gradient, a part at a time.
LARGE_BAG = 16_384


class Hidden(nn.Linear):
    """Linear, ReLU and dropout on each tile."""

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan.hidden_width)
        self.rate = plan.dropout

    def drop(self, context: Pass) -> Drop | None:
        return dropout(context, self.rate)

    def embed(self, tiles: Tensor, context: Pass) -> Tensor:
        hidden: Tensor = FusedHidden.apply(tiles, self.weight, self.bias, self.drop(context))
        return hidden


@torch.no_grad()
def critical_rows(rows: Tensor, sizes: Sequence[int], classifier: nn.Linear) -> Tensor:
    """The row that scores highest in each bag."""
    scores = rows @ classifier.weight[0].to(rows.dtype)
    return scores.float().where(membership(rows, sizes), -torch.inf).argmax(1)


def outcome_marks(labels: Tensor) -> Tensor:
    """Bags by the two outcomes: 1 for the bag's own, and for neither where it is unknown."""
    return (labels[:, None] == torch.arange(2, device=labels.device)).float()


def recomputed[T](part: Callable[..., T], *inputs: object, bag: int) -> T:
    """`part(*inputs)`. For a large bag, nothing inside it is kept. It must draw nothing."""
    if bag <= LARGE_BAG or not torch.is_grad_enabled():
        return part(*inputs)
    result: T = checkpoint(part, *inputs, use_reentrant=False, preserve_rng_state=False)
    return result


def normalised(rows: Tensor) -> Tensor:
    """Layer normalisation without its gain and shift, which `after_norm` moves onwards."""
    return F.layer_norm(rows, rows.shape[-1:])


def after_norm(norm: nn.LayerNorm, layer: nn.Linear) -> tuple[Tensor, Tensor]:
    """The weight and bias that turn `normalised(rows)` into `layer(norm(rows))`."""
    return layer.weight * norm.weight, layer(norm.bias)
