"""The steps of one round."""

import math
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from morphfed.client.training.gradients import add_gradients
from morphfed.client.training.optimiser import Optimiser
from morphfed.client.training.step import Objective


def train_epochs(objective: Objective, optimiser: Optimiser) -> Tensor:
    """Return the mean of each loss term over the anchors."""
    plan, training = objective.plan, objective.training
    count = plan.local_epochs * len(training)
    if plan.local_steps:
        count = plan.local_steps * plan.anchors_per_step
    epochs = [objective.rng.permutation(training) for _ in range(math.ceil(count / len(training)))]
    terms = []
    for anchors in batched(np.concat(epochs)[:count].tolist(), plan.anchors_per_step, strict=False):
        terms.append(add_gradients(objective, list(anchors)))
        optimiser.step(optimiser.take_gradients())
    return torch.stack(terms).sum(0) / count
