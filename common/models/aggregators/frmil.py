"""FR-MIL (Chikontwe et al., 2022): tiles relative to the highest-scoring one, which pools them."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from morphfed.common.models.aggregator import Aggregator, Output, Pass, TileWeights
from morphfed.common.models.grid import over_square, square_side
from morphfed.common.models.layers import Hidden, critical_rows, outcome_marks
from morphfed.common.models.ragged import each_bag
from morphfed.common.models.self_attention import count_heads
from morphfed.common.plan.learning import ModelPlan


class FRMIL(Aggregator):
    defaults = {"heads": 8, "margin": 8.48, "magnitude_weight": 1, "critical_weight": 1}
    max_tiles = 200_000

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        inner, self.heads = plan.hidden_width, count_heads(self, plan)
        self.margin = self.option("margin", 0, 1000)
        self.magnitude_weight = self.option("magnitude_weight", 0, 100)
        self.critical_weight = self.option("critical_weight", 0, 100)
        self.hidden = Hidden(width, plan)
        self.tile_classifier = nn.Linear(inner, 1)
        self.position = nn.Conv2d(inner, inner, 3, padding="same", groups=inner)
        self.class_token = nn.Parameter(torch.randn(1, inner))
        self.query, self.key = nn.Linear(inner, inner), nn.Linear(inner, inner, bias=False)
        self.value, self.out = nn.Linear(inner, inner), nn.Linear(inner, inner)
        self.norm = nn.LayerNorm(inner)
        self.classifier = nn.Linear(inner, 1)

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        hidden = self.hidden.embed(tiles, context)
        critical, directions = self._queries(hidden, sizes)
        pooled, magnitudes = [], []
        for at, bag in enumerate(each_bag(hidden, sizes)):
            square = _recalibrated(bag, critical[at])
            rows, attention = self._attend(square, directions[at])
            on_tiles = attention[:, 1:].to(rows.dtype) @ rows
            pooled.append(attention[:, :1] * self.class_token + on_tiles)
            if context.labels is not None:
                norms = torch.linalg.vector_norm(square, dim=1)[: len(bag)].float()
                magnitudes.append(torch.stack([norms, (self.margin - norms).relu()]).mean(1))

        penalty = None
        if context.labels is not None:  # the losses under either outcome, then under the true one
            tile_logits = self.tile_classifier(critical.float())
            losses = self.critical_weight * F.softplus(torch.cat([tile_logits, -tile_logits], 1))
            losses = losses + self.magnitude_weight * torch.stack(magnitudes)
            penalty = (losses * outcome_marks(context.labels)).sum()

        to_value = self.value.weight.unflatten(0, (self.heads, -1))
        values = torch.einsum("bhw,hdw->bhd", torch.stack(pooled), to_value).flatten(1)
        attended = values + self.value.bias + critical
        bags = self.norm(attended + self.out(attended).relu())
        return Output(self.classifier(bags)[:, 0], penalty)

    def explain(self, tiles: Tensor) -> TileWeights:
        hidden = self.hidden.embed(tiles, Pass())
        (critical,), (directions,) = self._queries(hidden, [len(tiles)])
        _, attention = self._attend(_recalibrated(hidden, critical), directions)
        return TileWeights(F.normalize(attention[:, 1 : 1 + len(tiles)].mean(0), p=1, dim=0))

    def _queries(self, hidden: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Each bag's highest-scoring row, and the direction in which each head looks."""
        critical = hidden.index_select(0, critical_rows(hidden, sizes, self.tile_classifier))
        # A bag has one query, so keys and values are projected on its side, not on the tiles'.
        by_head = (self.heads, hidden.shape[1] // self.heads)
        queries = self.query(critical.float()).unflatten(1, by_head) * by_head[1] ** -0.5
        to_key = self.key.weight.unflatten(0, by_head)
        return critical, torch.einsum("bhd,hdw->bhw", queries, to_key)

    def _attend(self, square: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        """The convolved tiles, and each head's attention on the class token and on them."""
        assert self.position.bias is not None
        rows = over_square(square, self.position.weight, self.position.bias)
        scores = (rows @ directions.to(rows.dtype).T).T.float()
        return rows, torch.cat([directions @ self.class_token.T, scores], 1).softmax(1)


def _recalibrated(bag: Tensor, critical: Tensor) -> Tensor:
    square = F.pad(bag, (0, 0, 0, square_side(len(bag)) ** 2 - len(bag)))
    return square.sub_(critical).relu_()  # hidden >= 0, so the padding stays 0
