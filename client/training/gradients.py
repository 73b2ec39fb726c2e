"""The gradient of one step, a pass at a time."""

import torch
from torch import Tensor

from morphfed.client.training.batches import passes
from morphfed.client.training.step import Objective
from morphfed.client.training.workers import room_for


def add_gradients(objective: Objective, anchors: list[int]) -> Tensor:
    """Add the gradient of the anchors' mean loss to `grad`, and return the sums of its terms."""
    aggregator, bags, terms = objective.network.aggregator, objective.patients.bags, []
    for group in passes(anchors, bags):
        with room_for(aggregator.memory_share([len(bags[anchor]) for anchor in group])):
            loss, own_terms = objective.loss(group)
            torch.autograd.backward(loss / len(anchors))
        terms.append(own_terms)
    return torch.stack(terms).sum(0)
