"""RRT-MIL (Tang et al., 2024): attention within regions and across them, then ABMIL's pooling."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from morphfed.common.errors import InputError
from morphfed.common.models.aggregator import Output, Pass, affine, linear
from morphfed.common.models.aggregators.abmil import ABMIL
from morphfed.common.models.grid import square_side
from morphfed.common.models.layers import LARGE_BAG, after_norm, normalised, recomputed
from morphfed.common.models.ragged import each_bag
from morphfed.common.models.self_attention import count_heads, learned_taps, self_attend
from morphfed.common.plan.learning import ModelPlan

LEAST_REGION_SIDE = 4  # a small bag has fewer regions, or its tiles would have no neighbours
GROUP_ROWS = 4096  # regions go through a CPU's layers in groups of about this many tiles


class RRT(ABMIL):
    defaults = {"heads": 8, "regions": 8, "representatives": 3, "position_taps": 15}
    max_tiles = 200_000

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        inner, self.heads = plan.hidden_width, count_heads(self, plan)
        self.regions = self.whole_option("regions", 8, 32)
        if (taps := self.whole_option("position_taps", 1, 63)) % 2 == 0:
            raise InputError(f"The plan gives rrt 'position_taps: {taps}'. Choose an odd number.")
        self.within_norm, self.across_norm = nn.LayerNorm(inner), nn.LayerNorm(inner)
        self.within, self.within_out = nn.Linear(inner, 3 * inner), nn.Linear(inner, inner)
        self.taps = learned_taps(self.heads, taps)
        self.represent = nn.Linear(inner, self.whole_option("representatives", 1, 8), bias=False)
        self.across, self.across_out = nn.Linear(inner, 3 * inner), nn.Linear(inner, inner)

    def memory_share(self, sizes: Sequence[int]) -> float:
        # Bags that are not recomputed keep their attention.
        return super().memory_share([n if n > LARGE_BAG else 2 * n for n in sizes])

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        bags = each_bag(self.hidden.embed(tiles, context), sizes)
        return Output(self.classifier(torch.stack([self._pooled(bag) for bag in bags]))[:, 0])

    def places(self, tiles: int) -> Tensor:
        """Regions by their places on the square. A place past the last tile repeats a tile."""
        across = min(self.regions, max(1, square_side(tiles) // LEAST_REGION_SIDE))
        side = math.ceil(square_side(tiles) / across)
        square = torch.arange((across * side) ** 2, device=self.taps.device)
        return square.view(across, side, across, side).transpose(1, 2).reshape(across**2, -1)

    def scored_rows(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        places, rows, scores = self._regions(self.hidden.embed(tiles, Pass()))
        order = places.flatten().argsort()[: len(tiles)]
        return torch.cat(rows).flatten(0, 1)[order], scores.flatten()[order]

    def _pooled(self, bag: Tensor) -> Tensor:
        _, rows, scores = self._regions(bag)
        attention = scores.flatten().softmax(0).view_as(scores).to(bag.dtype).split(len(rows[0]))
        sums = [
            own.view(1, -1) @ group.flatten(0, 1)
            for own, group in zip(attention, rows, strict=True)
        ]
        return torch.cat(sums).float().sum(0)

    def _regions(self, bag: Tensor) -> tuple[Tensor, tuple[Tensor, ...], Tensor]:
        """The regions' places, their final rows in groups, and those rows' attention scores."""
        size, places = len(bag), self.places(len(bag))
        together = max(1, GROUP_ROWS * (1 if bag.is_cpu else 8) // places.shape[1])
        regions = bag.index_select(0, places.flatten() % size).unflatten(0, places.shape)
        groups = [recomputed(self._within, group, bag=size) for group in regions.split(together)]
        embedded, shares, representatives = zip(*groups, strict=True)

        stacked = torch.cat(representatives)
        updates = self_attend(linear(stacked.flatten(0, 1), self.across), self.heads)
        updates = linear(updates, self.across_out).view_as(stacked).split(together)
        spread = [
            recomputed(self._spread, *group, bag=size)
            for group in zip(embedded, shares, updates, strict=True)
        ]
        rows, scores = zip(*spread, strict=True)
        return places, rows, torch.cat(scores).float().where(places < size, -torch.inf)

    def _within(self, regions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The tiles after attention, their shares of each representative, and those."""
        projected = affine(normalised(regions), *after_norm(self.within_norm, self.within))
        # Convolving the scores from query to query (EPEG) equals convolving the queries.
        attended = self_attend(projected, self.heads, self.taps)
        regions = linear(attended, self.within_out).add_(regions)

        rows = normalised(regions)
        scores = affine(rows, *after_norm(self.across_norm, self.represent)).float().mT
        means = scores.softmax(2).to(rows.dtype) @ rows
        representatives = means * self.across_norm.weight + self.across_norm.bias
        low, high = scores.amin(2, keepdim=True), scores.amax(2, keepdim=True)
        shares = (scores - low) / (high - low + 1e-6) * scores.softmax(1)
        return regions, shares.mT.to(rows.dtype), representatives.to(rows.dtype)

    def _spread(self, regions: Tensor, shares: Tensor, updates: Tensor) -> tuple[Tensor, Tensor]:
        """The tiles with their shares of the updates, and their attention scores."""
        regions = torch.baddbmm(regions, shares, updates)
        tanh, sigmoid = linear(regions, self.gates).chunk(2, -1)
        return regions, (tanh.tanh() * sigmoid.sigmoid()) @ self.attend.weight[0].to(regions.dtype)
