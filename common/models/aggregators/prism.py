"""PRISM: each tile's morphology and foundation features, fused by their outer product."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from morphfed.common.models.aggregator import Aggregator, Output, Pass, TileWeights, linear
from morphfed.common.models.network import Network
from morphfed.common.models.ragged import bag_softmax
from morphfed.common.models.tissue import HIDDEN_WIDTH, Perceptron, TissueClassifier
from morphfed.common.plan.learning import ModelPlan
from morphfed.common.plan.morphology import MorphologyPlan


class Prism(Aggregator):
    defaults = {"fusion_width": 32}
    max_tiles = 150_000

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        fusion = int(self.option("fusion_width", 1, 64))
        self.tissue = nn.Linear(width, HIDDEN_WIDTH).requires_grad_(False)  # see `adopt`
        self.morphology = nn.Linear(HIDDEN_WIDTH, fusion)
        self.foundation = nn.Linear(width, fusion)
        self.fuse = nn.Linear(fusion**2, plan.embedding_width)
        self.gates = nn.Linear(plan.embedding_width, 2 * plan.attention_width)
        self.attend = nn.Linear(plan.attention_width, 1)
        self.classifier = nn.Linear(plan.embedding_width, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    @torch.no_grad()
    def adopt(self, perceptron: Perceptron, shift: Tensor, factor: Tensor) -> None:
        """Take the classifier's hidden layer, for tiles that come as `shift + factor * tile`."""
        weight = perceptron.first.weight / perceptron.spread
        self.tissue.weight[:] = weight / factor
        self.tissue.bias[:] = perceptron.first.bias - weight @ (perceptron.centre + shift / factor)

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        fused, scores = self._scored_rows(tiles)
        pooled = bag_softmax(scores, sizes).to(tiles.dtype) @ fused
        return Output(self.classifier(pooled.float())[:, 0])

    def explain(self, tiles: Tensor) -> TileWeights:
        fused, scores = self._scored_rows(tiles)
        return TileWeights.of_pooling(scores, self.classifier(fused.float()))

    def _scored_rows(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        morphology = linear(linear(tiles, self.tissue).relu_(), self.morphology)
        product = morphology[:, :, None] * linear(tiles, self.foundation)[:, None, :]
        fused = linear(product.flatten(1), self.fuse).relu()
        tanh, sigmoid = linear(fused, self.gates).chunk(2, dim=1)
        return fused, linear(tanh.tanh() * sigmoid.sigmoid(), self.attend)[:, 0]


def adopt_classifier(network: Network, plan: MorphologyPlan) -> None:
    """Complete a fresh PRISM network, once its input scaling is set. Others need nothing."""
    if isinstance(network.aggregator, Prism):
        assert plan.file
        classifier = TissueClassifier.read(plan.file, plan.sha256)
        network.aggregator.adopt(classifier.network, *network.tile_scaling)
