"""MorphContrast: an encoder, gated attention, a classifier, and a site-local projection head."""

from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from morphfed.common.models.aggregator import (
    Aggregator,
    Output,
    Pass,
    TileWeights,
    affine,
    linear,
    padded,
)
from morphfed.common.models.dropout import dropout
from morphfed.common.models.fused_attention import FusedAttention, gate_rows
from morphfed.common.models.ragged import bag_softmax
from morphfed.common.plan.learning import ModelPlan


class ProjectionHead(nn.Module):
    def __init__(self, plan: ModelPlan) -> None:
        super().__init__()
        self.first = nn.Linear(plan.embedding_width, plan.embedding_width)
        self.second = nn.Linear(plan.embedding_width, plan.projection_width)


class MorphContrast(Aggregator):
    contrasts = True

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        self.dropout = plan.dropout
        self.hidden = nn.Linear(width, plan.hidden_width)
        self.embed = nn.Linear(plan.hidden_width, plan.embedding_width)
        self.gates = nn.Linear(plan.embedding_width, 2 * plan.attention_width)  # V, then U
        self.attend = nn.Linear(plan.attention_width, 1, bias=False)
        self.classifier = nn.Linear(plan.embedding_width, 1)
        # A small cohort takes few steps, too few to drown a random start's ranking of patients.
        nn.init.zeros_(self.classifier.weight)

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        head, picks = cast(ProjectionHead | None, context.head), context.picks
        drop = dropout(context, self.dropout)
        if picks is None:
            picks = tiles.new_empty(0, dtype=torch.long)
        # Folding costs as much as embedding one row for each output that it is folded into.
        fold = len(tiles) > self.gates.out_features + self.embed.out_features * (head is not None)
        # It saves nothing if the embedding is a bottleneck between wider layers.
        folded_size = self.embed.in_features * self.gates.out_features
        fold &= folded_size < self.embed.weight.numel() + self.gates.weight.numel()
        forward = self._folded if fold else self._plain
        pooled, projected = forward(tiles, sizes, drop, head, picks)
        logits = self.classifier(pooled.float())[:, 0]
        if head is None or projected is None:
            return Output(logits)
        return Output(logits, z=F.normalize(linear(projected.relu(), head.second).float(), dim=1))

    def explain(self, tiles: Tensor) -> TileWeights:
        embedded = linear(linear(tiles, self.hidden).relu_(), self.embed)
        _, scores = gate_rows(embedded, self.gates.weight, self.gates.bias, self.attend.weight[0])
        return TileWeights.of_pooling(scores, self.classifier(embedded.float()))

    def _plain(
        self,
        tiles: Tensor,
        sizes: Sequence[int],
        drop: Callable[[Tensor], Tensor] | None,
        head: ProjectionHead | None,
        picks: Tensor,
    ) -> tuple[Tensor, Tensor | None]:
        hidden = linear(tiles, self.hidden).relu()
        embedded = linear(hidden * drop(hidden) if drop else hidden, self.embed)
        bags = embedded[: padded(sum(sizes))]
        tanh, sigmoid = linear(bags, self.gates).chunk(2, dim=1)
        scores = (tanh.tanh() * sigmoid.sigmoid()) @ self.attend.weight[0].to(tiles.dtype)
        pooled = bag_softmax(scores, sizes).to(tiles.dtype) @ bags
        return pooled, linear(embedded.index_select(0, picks), head.first) if head else None

    def _folded(
        self,
        tiles: Tensor,
        sizes: Sequence[int],
        drop: Callable[[Tensor], Tensor] | None,
        head: ProjectionHead | None,
        picks: Tensor,
    ) -> tuple[Tensor, Tensor | None]:
        """Equals `_plain`. Only linear layers follow `embed`, so it is multiplied into them."""

        def after_embed(layer: nn.Linear) -> tuple[Tensor, Tensor]:
            weight = layer.weight.to(tiles.dtype) @ self.embed.weight.to(tiles.dtype)
            return weight, layer(self.embed.bias)

        pooled, picked = FusedAttention.apply(
            tiles,
            self.hidden.weight,
            self.hidden.bias,
            *after_embed(self.gates),
            self.attend.weight[0],
            sizes,
            min(padded(sum(sizes)), len(tiles)),
            picks,
            drop,
        )
        projected = affine(picked, *after_embed(head.first)) if head else None
        return self.embed(pooled.float()), projected
