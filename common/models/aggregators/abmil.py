"""ABMIL (Ilse, Tomczak and Welling, 2018), with gated attention."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from morphfed.common.models.aggregator import Aggregator, Output, Pass, TileWeights
from morphfed.common.models.fused_attention import FusedAttention, gate_rows
from morphfed.common.models.layers import Hidden
from morphfed.common.plan.learning import ModelPlan


def _no_rows(scores: Tensor) -> Tensor:
    return scores.new_empty(0, dtype=torch.long)


class ABMIL(Aggregator):
    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        self.hidden = Hidden(width, plan)
        self.gates = nn.Linear(plan.hidden_width, 2 * plan.attention_width)  # V, then U
        self.attend = nn.Linear(plan.attention_width, 1, bias=False)
        self.classifier = nn.Linear(plan.hidden_width, 1)

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        pooled, _ = self.pool(tiles, sizes, context)
        return Output(self.classifier(pooled)[:, 0])

    def explain(self, tiles: Tensor) -> TileWeights:
        rows, scores = self.scored_rows(tiles)
        return TileWeights.of_pooling(scores, self.classifier(rows.float()))

    def scored_rows(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """What is pooled, and each row's attention score, without dropout or a gradient."""
        hidden = self.hidden.embed(tiles, Pass())
        _, scores = gate_rows(hidden, self.gates.weight, self.gates.bias, self.attend.weight[0])
        return hidden, scores

    def pool(
        self,
        tiles: Tensor,
        sizes: Sequence[int],
        context: Pass,
        pick: Callable[[Tensor], Tensor] = _no_rows,
    ) -> tuple[Tensor, Tensor]:
        """Each bag's embedding, and those of the rows that `pick` chooses by their scores."""
        weights = (self.hidden.weight, self.hidden.bias, self.gates.weight, self.gates.bias)
        drop = self.hidden.drop(context)
        pooled, picked = FusedAttention.apply(
            tiles, *weights, self.attend.weight[0], sizes, len(tiles), pick, drop
        )
        return pooled.float(), picked.float()
