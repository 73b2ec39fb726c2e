"""MHIM-MIL (Tang et al., 2023) on ABMIL: a teacher hides the easy tiles from the student."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from morphfed.common.hardware import upload
from morphfed.common.models.aggregator import Output, Pass, padded
from morphfed.common.models.aggregators.abmil import ABMIL
from morphfed.common.models.ragged import bag_softmax, ranked_rows
from morphfed.common.plan.learning import ModelPlan


class MHIM(ABMIL):
    defaults = {
        "mask_high": 0.01,
        "mask_low": 0.2,
        "mask_random": 0.7,
        "consistency_weight": 0.1,
        "temperature": 0.1,
        "warm_up": 0.02,
    }
    needs_teacher = True

    def __init__(self, width: int, plan: ModelPlan) -> None:
        super().__init__(width, plan)
        self.high, self.low = self.option("mask_high", 0, 0.1), self.option("mask_low", 0, 0.9)
        self.random = self.option("mask_random", 0, 0.95)
        self.consistency_weight = self.option("consistency_weight", 0, 100)
        self.temperature = self.option("temperature", 0.01, 10)
        self.warm_up = self.option("warm_up", 0, 1)

    def forward(self, tiles: Tensor, sizes: Sequence[int], context: Pass) -> Output:
        teacher, rng = cast(MHIM | None, context.teacher), context.rng
        if teacher is None or rng is None or context.progress < self.warm_up:
            return super().forward(tiles, sizes, context)
        target, order = teacher.teach(tiles, sizes)
        kept = [
            start + self.hard_rows(order[start : start + size] - start, context.progress, rng)
            for size, start in zip(sizes, accumulate([0, *sizes]), strict=False)
        ]
        rows = np.concat(kept)
        rows = np.resize(rows, padded(len(rows)))
        hard = tiles.index_select(0, upload(rows, tiles.device))
        pooled, _ = self.pool(hard, [len(own) for own in kept], context)
        loss = F.cross_entropy(pooled, (target / self.temperature).softmax(1), reduction="sum")
        return Output(self.classifier(pooled)[:, 0], self.consistency_weight * loss)

    @torch.no_grad()
    def teach(self, tiles: Tensor, sizes: Sequence[int]) -> tuple[Tensor, NDArray[np.int64]]:
        """The whole bags' embeddings, and each bag's rows from the most to the least attended."""
        hidden, scores = self.scored_rows(tiles)
        embeddings = bag_softmax(scores, sizes).to(hidden.dtype) @ hidden
        return embeddings.float(), ranked_rows(scores, sizes).cpu().numpy()

    def hard_rows(
        self, order: NDArray[np.int64], progress: float, rng: np.random.Generator
    ) -> NDArray[np.int64]:
        """Of one bag's ranked rows, those that escape all three masks; always at least one."""
        high, size = self.high * (1 + math.cos(math.pi * progress)) / 2, len(order)
        kept = rng.permutation(size) >= int(self.random * size)
        middle = order[int(high * size) : size - int(self.low * size)]
        hard = middle[kept[middle]]
        return np.sort(hard) if len(hard) else np.flatnonzero(kept)
