"""The losses and gradient of one training step on small ragged bags."""

import math

import numpy as np
import torch
from aggregator_cases import SMALL, WIDTH, draw_bags, patients_of

from morphfed.client.training.gradients import add_gradients
from morphfed.client.training.optimiser import LocalState
from morphfed.client.training.step import Objective
from morphfed.common.models.network import Blueprint
from morphfed.common.plan.learning import Arm

PATIENTS = patients_of(
    draw_bags([1, 150, 601, 7, 640, 150, 2, 90]), [1, 0, 1, math.nan, 0, 1, 0, 1], columns=2
)
STEPS = [[0, 1, 2], [3, 4, 5], [5, 2, 6], [7], [1]]


def step(name, device, seed, **model):
    arm = Arm(name=name, model={"name": name, **SMALL, **model})
    blueprint, rng = Blueprint(arm, WIDTH, 2, 8), np.random.default_rng(seed)
    weights = blueprint.initial(rng) + torch.from_numpy(rng.normal(0, 0.05, blueprint.size)).float()
    local = LocalState.initial(blueprint, rng).head
    network = blueprint.backed_by(weights.to(device))
    objective = Objective(arm, network, local.to(device), PATIENTS, 0, rng, 0.25)
    head = objective.context.head
    terms = add_gradients(objective, STEPS[seed % len(STEPS)])
    parameters = [*network.parameters(), *(head.parameters() if head else ())]
    return terms, torch.cat([one.grad.flatten() for one in parameters if one.grad is not None])
