"""Mean pooling: the baseline in which every tile counts alike."""

from collections.abc import Sequence

from torch import Tensor, nn

from morphfed.common.models.aggregator import Aggregator, Output, Pass, TileWeights
from morphfed.common.models.layers import Hidden
from morphfed.common.models.ragged import membership
from morphfed.common.plan.learning import ModelPlan


class MeanPooling(Aggregator):
    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        self.hidden = Hidden(width, plan)
        self.classifier = nn.Linear(plan.hidden_width, 1)

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        members = membership(tiles, sizes)
        sums = members.to(tiles.dtype) @ self.hidden.embed(tiles, context)
        return Output(self.classifier(sums.float() / members.sum(1, keepdim=True))[:, 0])

    def explain(self, tiles: Tensor) -> TileWeights:
        logits = self.classifier(self.hidden.embed(tiles, Pass()).float())
        return TileWeights.of_pooling(tiles.new_zeros(len(tiles)), logits)
