"""The steps of one round under differential privacy (DP-SGD)."""

import numpy as np
import torch

from morphfed.client.training.gradients import add_gradients
from morphfed.client.training.optimiser import Optimiser
from morphfed.client.training.step import Objective
from morphfed.common.differential_privacy import steps_per_round
from morphfed.common.plan.training import PrivacyPlan


def train_privately(
    objective: Objective, optimiser: Optimiser, privacy: PrivacyPlan, noise: float
) -> None:
    """`objective.rng` must be secret: the bound needs the sample and the noise to be unknown."""
    rng, training = objective.rng, objective.training
    for _ in range(steps_per_round(objective.plan, privacy)):
        totals = [
            torch.from_numpy(rng.standard_normal(p.shape, np.float32)).to(p) * noise * privacy.clip
            for p in optimiser.parameters
        ]
        for anchor in training[rng.random(len(training)) < privacy.sampling_rate].tolist():
            add_gradients(objective, [anchor])
            gradients = [gradient.nan_to_num_(0, 0, 0) for gradient in optimiser.take_gradients()]
            norm = float(torch.nn.utils.get_total_norm(gradients))
            for total, gradient in zip(totals, gradients, strict=True):
                total.add_(gradient, alpha=privacy.clip / max(norm, privacy.clip))
        optimiser.step(totals)
