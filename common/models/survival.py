"""The loss on a patient's outcome."""

import torch
from torch import Tensor
from torch.nn import functional as F

FOCAL_POWER = 2
GRID_HORIZONS = 2  # later deaths still say who is at more risk


def horizon_loss(logits: Tensor, label: Tensor, *, focal: bool = False) -> Tensor:
    losses = F.binary_cross_entropy_with_logits(logits, label, reduction="none")
    return losses * (1 - (-losses).exp()) ** FOCAL_POWER if focal else losses


def hazard_loss(hazard_logits: Tensor, horizons: Tensor, event: Tensor) -> Tensor:
    """The negative log-likelihood of each follow-up, whose length is given in horizons.

    A censored patient survived their last interval in part, and it counts by that part.
    """
    intervals = hazard_logits.shape[1]
    starts = torch.arange(intervals, device=horizons.device)
    elapsed = horizons[:, None] * intervals / GRID_HORIZONS - starts
    dies = (event[:, None] == 1) & (elapsed >= 0) & (elapsed < 1)
    survived = elapsed.clamp(0, 1) * ~dies
    return (survived * F.softplus(hazard_logits) + dies * F.softplus(-hazard_logits)).sum(1)
