"""One hidden layer and gated attention pooling over large bags, with a hand-written backward.

It equals `hidden = dropout(relu(linear(tiles)))`, then `gated_pool(hidden, ...)` and
`hidden[picks]`. Rows are processed in blocks that fit the cache, and no full-size gradient is made
but the two that the weights need.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from morphfed.common.models.dropout import BLOCK_ROWS, Drop
from morphfed.common.models.ragged import bag_softmax

aten = torch.ops.aten


def _blocks(rows: int, device: torch.device) -> Iterator[slice]:
    step = BLOCK_ROWS if device.type == "cpu" else rows
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def hidden_rows(tiles: Tensor, weight: Tensor, bias: Tensor, drop: Drop | None) -> Tensor:
    """`dropout(relu(linear(tiles)))`, without a gradient."""
    to_hidden, shift = weight.T.to(tiles.dtype).contiguous(), bias.to(tiles.dtype)
    hidden = tiles.new_empty(len(tiles), len(bias))
    for rows in _blocks(len(tiles), tiles.device):
        block = torch.mm(tiles[rows], to_hidden, out=hidden[rows]).add_(shift).relu_()
        if drop:
            block.mul_(drop(block))
    return hidden


def gate_rows(
    hidden: Tensor, weight: Tensor, bias: Tensor, attend: Tensor
) -> tuple[Tensor, Tensor]:
    """Each row's tanh and sigmoid gates and its attention score, without a gradient."""
    width, low = len(attend), hidden.dtype
    gates, scores = hidden.new_empty(len(hidden), 2 * width), hidden.new_empty(len(hidden))
    # tanh(x) = 2 sigmoid(2x) - 1, and one sigmoid over whole rows is much the faster.
    to_gates = weight.T.to(low, copy=True, memory_format=torch.contiguous_format)
    to_gates[:, :width] *= 2
    shift, to_score = torch.cat([2 * bias[:width], bias[width:]]).to(low), attend.to(low)
    for rows in _blocks(len(hidden), hidden.device):
        block = torch.mm(hidden[rows], to_gates, out=gates[rows]).add_(shift).sigmoid_()
        block[:, :width].sub_(0.5).mul_(2)
        torch.mv(block[:, :width] * block[:, width:], to_score, out=scores[rows])
    return gates, scores


def _kept_scale(hidden: Tensor, drop: Drop | None) -> Tensor | float:
    return drop(hidden[:BLOCK_ROWS]).amax() if drop else 1.0


class FusedHidden(torch.autograd.Function):
    """The hidden layer alone, for models that pool in another way. It keeps no mask."""

    @staticmethod
    def forward(ctx: Any, tiles: Tensor, weight: Tensor, bias: Tensor, drop: Drop | None) -> Tensor:
        hidden = hidden_rows(tiles, weight, bias, drop)
        ctx.save_for_backward(tiles, hidden)
        ctx.kept = _kept_scale(hidden, drop)
        return hidden

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_hidden: Tensor) -> tuple[Tensor | None, ...]:
        tiles, hidden = ctx.saved_tensors
        d_hidden = aten.threshold_backward(d_hidden, hidden, 0)
        d_weight, d_bias = _summed_outer(d_hidden, tiles), d_hidden.sum(0).float()
        return None, d_weight * ctx.kept, d_bias * ctx.kept, None


class FusedAttention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        tiles: Tensor,
        hidden_weight: Tensor,
        hidden_bias: Tensor,
        gate_weight: Tensor,
        gate_bias: Tensor,
        attend: Tensor,
        sizes: Sequence[int],
        attended: int,  # the rows that hold the bags, rounded up
        picks: Tensor | Callable[[Tensor], Tensor],  # rows, or how to choose them by their scores
        drop: Drop | None,
    ) -> tuple[Tensor, Tensor]:
        hidden = hidden_rows(tiles, hidden_weight, hidden_bias, drop)
        gates, scores = gate_rows(hidden[:attended], gate_weight, gate_bias, attend)
        if callable(picks):
            picks = picks(scores)
        attention = bag_softmax(scores, sizes)
        pooled = attention.to(tiles.dtype) @ hidden[:attended]
        ctx.save_for_backward(tiles, hidden, gates, attention, gate_weight, attend, picks)
        ctx.kept = _kept_scale(hidden, drop)
        return pooled, hidden[picks]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_pooled: Tensor, d_picked: Tensor) -> tuple[Tensor | None, ...]:
        tiles, hidden, gates, attention, gate_weight, attend, picks = ctx.saved_tensors
        attended, width, low = len(gates), len(attend), tiles.dtype
        d_attention = (hidden[:attended] @ d_pooled.T.contiguous()).T.float()
        d_attention -= (attention * d_attention).sum(1, keepdim=True)
        d_scores = (attention * d_attention).sum(0).to(low)

        # `attend` scales the gates' columns, so it is applied to the weights instead of each row.
        column_scale = attend.repeat(2)
        from_gates = (gate_weight * column_scale[:, None]).to(low)
        spread = attention.T.to(low).contiguous()
        d_attend, d_gate_bias = torch.zeros_like(attend), torch.zeros_like(column_scale)
        d_hidden = torch.empty_like(hidden)
        d_hidden[attended:] = 0
        for rows in _blocks(attended, tiles.device):
            block, upstream = gates[rows], d_scores[rows, None]
            tanh, sigmoid = block[:, :width], block[:, width:]
            d_tanh = sigmoid * upstream
            product = d_tanh * tanh
            d_attend += product.sum(0)
            # The gates are not needed again, so their gradient takes their place.
            aten.tanh_backward.grad_input(d_tanh, tanh, grad_input=tanh)
            torch.addcmul(product, product, sigmoid, value=-1, out=sigmoid)
            d_gate_bias += block.sum(0)
            torch.mm(block, from_gates, out=d_hidden[rows]).addmm_(spread[rows], d_pooled)
        d_hidden.index_add_(0, picks, d_picked)
        aten.threshold_backward.grad_input(d_hidden, hidden, 0, grad_input=d_hidden)
        return (
            None,
            _summed_outer(d_hidden, tiles) * ctx.kept,
            d_hidden.sum(0).float() * ctx.kept,
            _summed_outer(gates, hidden[:attended]) * column_scale[:, None],
            d_gate_bias * column_scale,
            d_attend,
            *[None] * 4,
        )


def _summed_outer(left: Tensor, right: Tensor) -> Tensor:
    return (left.T @ right).float()
