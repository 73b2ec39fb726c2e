"""CLAM (Lu et al., 2021) with one attention branch: ABMIL, and a loss on its extreme tiles."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from morphfed.common.models.aggregator import Output, Pass
from morphfed.common.models.aggregators.abmil import ABMIL
from morphfed.common.models.layers import outcome_marks
from morphfed.common.models.ragged import bounds, ranked_rows
from morphfed.common.plan.learning import ModelPlan


class CLAM(ABMIL):
    defaults = {"clustered_tiles": 8, "cluster_weight": 0.3 / 0.7}

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        self.clustered = self.whole_option("clustered_tiles", 1, 1024)
        self.cluster_weight = self.option("cluster_weight", 0, 100)
        # For each outcome, the paper's two cluster scores act only through their difference.
        self.clusters = nn.Linear(plan.hidden_width, 2)

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        if context.labels is None:
            return super().forward(tiles, sizes, context)
        starts, ends = bounds(sizes, tiles.device)
        rank = torch.arange(self.clustered, device=tiles.device)
        # No tile may be both among the most and among the least attended.
        counted = rank < (ends - starts) // 2
        places = torch.stack([starts + rank * counted, ends - 1 - rank * counted]).flatten()
        pooled, picked = self.pool(
            tiles, sizes, context, lambda scores: ranked_rows(scores, sizes)[places]
        )
        most, least = self.clusters(picked).view(2, *counted.shape, 2)
        # The smooth top-1 SVM loss of two classes, at margin 1 and temperature 1.
        losses = (F.softplus(1 - most) + F.softplus(1 + least)) / 2
        shares = F.normalize(counted.float(), p=1)[..., None]
        penalty = ((losses * shares).sum(1) * outcome_marks(context.labels)).sum()
        return Output(self.classifier(pooled)[:, 0], self.cluster_weight * penalty)
