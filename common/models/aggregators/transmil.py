"""TransMIL (Shao et al., 2021): two Nyström layers around a pyramid of convolutions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from morphfed.common.models.aggregator import Aggregator, Output, Pass, TileWeights
from morphfed.common.models.grid import over_square, square_side
from morphfed.common.models.layers import LARGE_BAG, Hidden
from morphfed.common.models.ragged import each_bag
from morphfed.common.models.self_attention import Nystrom, count_heads
from morphfed.common.plan.learning import ModelPlan

PYRAMID = (3, 5, 7)


class TransMIL(Aggregator):
    defaults = {"heads": 8, "landmarks": 256}
    max_tiles = 200_000

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        inner = plan.hidden_width
        shape = (inner, count_heads(self, plan), self.whole_option("landmarks", 2, 512))
        self.hidden = Hidden(width, plan)
        self.class_token = nn.Parameter(torch.randn(1, inner))
        self.first, self.last = Nystrom(*shape), Nystrom(*shape)
        self.pyramid = nn.ModuleList(
            nn.Conv2d(inner, inner, size, padding="same", groups=inner) for size in PYRAMID
        )
        self.norm = nn.LayerNorm(inner)
        self.classifier = nn.Linear(inner, 1)

    def memory_share(self, sizes: Sequence[int]) -> float:
        # Bags that are not recomputed keep their attention, and the steps of their inverses.
        return super().memory_share([n if n > LARGE_BAG else 3 * n + 4000 for n in sizes])

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        position = self.position_kernels()
        bags = each_bag(self.hidden.embed(tiles, context), sizes)
        tokens = torch.cat([self._class_token(bag, *position) for bag in bags])
        return Output(self.classifier(self.norm(tokens))[:, 0])

    def explain(self, tiles: Tensor) -> TileWeights:
        tokens, at = self._last_input(self.hidden.embed(tiles, Pass()), *self.position_kernels())
        attention = self.last.attention_of(tokens, at)[at + 1 : at + 1 + len(tiles)]
        return TileWeights(F.normalize(attention, p=1, dim=0))

    def position_kernels(self) -> tuple[Tensor, Tensor]:
        """The one convolution that equals the identity plus all of the pyramid's."""
        layers = [layer for layer in self.pyramid if isinstance(layer, nn.Conv2d)]
        parts = [self.class_token.new_ones(1, 1, 1, 1), *(layer.weight for layer in layers)]
        first, *rest = (F.pad(one, [(PYRAMID[-1] - one.shape[-1]) // 2] * 4) for one in parts)
        biases = [layer.bias for layer in layers if layer.bias is not None]
        return sum(rest, first), torch.stack(biases).sum(0)

    def _class_token(self, bag: Tensor, kernels: Tensor, bias: Tensor) -> Tensor:
        tokens, at = self._last_input(bag, kernels, bias)
        # Only the class token is read, so the last layer updates no other.
        update: Tensor = self.last(tokens, only=at)
        return tokens[at : at + 1].float() + update.float()

    def _last_input(self, bag: Tensor, kernels: Tensor, bias: Tensor) -> tuple[Tensor, int]:
        """The tokens that enter the last layer, and the class token's place among them."""
        count = square_side(len(bag)) ** 2
        padding = bag.new_zeros(self.first.padding(count + 1), bag.shape[1])
        tokens = torch.cat([padding, self.class_token.to(bag.dtype), bag, bag[: count - len(bag)]])
        _, token, square = self.first(tokens).add_(tokens).split([len(padding), 1, count])
        return torch.cat([padding, token, over_square(square, kernels, bias)]), len(padding)
