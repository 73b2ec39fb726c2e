"""DSMIL (Li, Li and Eliceiri, 2021): the highest-scoring tile, and attention by likeness to it."""

from collections.abc import Sequence

from torch import Tensor, nn

from morphfed.common.models.aggregator import Aggregator, Output, Pass, TileWeights
from morphfed.common.models.layers import critical_rows
from morphfed.common.models.ragged import bag_softmax
from morphfed.common.plan.learning import ModelPlan


class DSMIL(Aggregator):
    max_tiles = 1_000_000

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        self.tile_classifier = nn.Linear(width, 1)
        self.query = nn.Linear(width, plan.attention_width)
        self.classifier = nn.Linear(width, 1)

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        _, critical, attention = self._attend(tiles, sizes)
        pooled = (attention.to(tiles.dtype) @ tiles).float()
        return Output((self.tile_classifier(critical) + self.classifier(pooled))[:, 0] / 2)

    def explain(self, tiles: Tensor) -> TileWeights:
        row, critical, (attention,) = self._attend(tiles, [len(tiles)])
        parts = attention * self.classifier(tiles.float())[:, 0]
        parts[row] += self.tile_classifier(critical)[:, 0]
        return TileWeights(attention, parts / 2)

    def _attend(self, tiles: Tensor, sizes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        """Each bag's highest-scoring row, that tile, and the bag's attention on every row."""
        rows = critical_rows(tiles, sizes, self.tile_classifier)
        critical = tiles[rows].float()
        # (W x + b) . q differs from x . (W'q) by a constant, so no other tile needs a query.
        directions = self.query(critical) @ self.query.weight * self.query.out_features**-0.5
        return rows, critical, bag_softmax((tiles @ directions.to(tiles.dtype).T).T, sizes)
