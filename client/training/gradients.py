"""The gradient of one step, a pass at a time. A GPU replays recorded passes where it can."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from morphfed.client.training.batches import MAX_PASS_TILES, passes
from morphfed.client.training.graphs import recorder
from morphfed.client.training.step import Batch, Objective
from morphfed.client.training.workers import room_for
from morphfed.common.hardware import upload
from morphfed.common.models.aggregator import Replay
from morphfed.common.models.dropout import dropout_mask
from morphfed.common.models.layers import LARGE_BAG

TERMS = 4  # of `Objective.loss`
# Beyond these tiles, a pass keeps a GPU busy by itself.
REPLAYED_TILES = {"any bags": MAX_PASS_TILES, "one bag": LARGE_BAG}


def add_gradients(objective: Objective, anchors: list[int]) -> Tensor:
    """Add the gradient of the anchors' mean loss to `grad`, and return the sums of its terms."""
    aggregator, bags = objective.network.aggregator, objective.patients.bags
    replay = _replay_of(objective)
    terms, replayed = [], None
    for group in passes(anchors, bags, 0 if replay == "one bag" else MAX_PASS_TILES):
        sizes = [len(bags[anchor]) for anchor in group]
        with room_for(aggregator.memory_share(sizes)):
            if replay and sum(sizes) <= REPLAYED_TILES[replay]:
                found = _replayed(objective, group, any_bags=replay == "any bags")
                replayed = found if replayed is None else replayed.add_(found)
            else:
                loss, own_terms = objective.loss(objective.draw(group))
                torch.autograd.backward(loss / len(anchors))
                terms.append(own_terms)
    if replayed is not None:
        terms.append(replayed[-TERMS:])
        parameters = objective.parameters
        parts = (replayed[:-TERMS] / len(anchors)).split([one.numel() for one in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            gradient = part.view_as(parameter)
            parameter.grad = gradient if parameter.grad is None else parameter.grad + gradient
    return torch.stack(terms).sum(0)


def _replay_of(objective: Objective) -> Replay | None:
    return vars(objective.blueprint.aggregator).get("replay") if objective.weights.is_cuda else None


def _replayed(objective: Objective, group: list[int], *, any_bags: bool) -> Tensor:
    """The flat gradient of the group's summed loss, followed by that loss's terms."""
    batch, model = objective.draw(group, few_shapes=any_bags), objective.blueprint.arm.model
    if any_bags:
        batch = batch._replace(sizes=cast(Any, upload(np.array(batch.sizes), batch.tiles.device)))
    if model.dropout:
        hidden = batch.tiles[:, :1].expand(-1, model.hidden_width)
        batch = batch._replace(mask=dropout_mask(hidden, model.dropout, objective.rng))

    def work(weights: Tensor, head_weights: Tensor, *parts: Any) -> Tensor:
        twin = replace(objective, weights=weights, head_weights=head_weights)
        loss, terms = twin.loss(Batch(*parts))
        gradients = torch.autograd.grad(loss, twin.parameters, materialize_grads=True)
        return torch.cat([*(gradient.flatten() for gradient in gradients), terms])

    name = objective.blueprint.description
    return recorder().run(name, work, objective.weights, objective.head_weights, *batch)
