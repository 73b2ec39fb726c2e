"""Bags go through a network a few at a time."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from morphfed.client.bags import Bag, pack
from morphfed.client.training.workers import room_for
from morphfed.common.hardware import best_device, upload
from morphfed.common.models.aggregator import Pass
from morphfed.common.models.network import Network
from morphfed.common.statistics.rows import Floats

# These bound the memory of a pass. A larger bag goes through alone.
MAX_PASS_TILES = 24_000 if best_device().type == "cpu" else 64_000
MAX_PASS_BAGS = 32
# Fewer for scoring on a CPU, where the allocator then reuses its memory from pass to pass.
SCORING_TILES = 4096 if best_device().type == "cpu" else MAX_PASS_TILES


def passes(
    patients: Iterable[int], bags: Sequence[Bag], most: int = MAX_PASS_TILES
) -> Iterator[list[int]]:
    group: list[int] = []
    tiles = 0
    for patient in patients:
        if group and (tiles + len(bags[patient]) > most or len(group) == MAX_PASS_BAGS):
            yield group
            group, tiles = [], 0
        group.append(patient)
        tiles += len(bags[patient])
    if group:
        yield group


def bag_logits(
    network: Network, bags: Sequence[Bag], columns: Floats, patients: Iterable[int]
) -> Tensor:
    groups = passes(patients, bags, SCORING_TILES)
    logits = [pass_logits([network], bags, columns, group)[:, 0] for group in groups]
    return torch.cat([network.centre.new_empty(0), *logits])


@torch.no_grad()
def pass_logits(
    networks: Sequence[Network], bags: Sequence[Bag], columns: Floats, group: list[int]
) -> Tensor:
    """Bags by networks, which are of one arm. Those that scale tiles alike share their reading."""
    own, logits = [bags[patient] for patient in group], []
    sizes, packed_with = [len(bag) for bag in own], None
    variables = upload(columns[group], networks[0].centre.device)
    with room_for(networks[0].aggregator.memory_share(sizes)):
        for network in networks:
            scaling = torch.stack(network.tile_scaling)
            if packed_with is None or not scaling.equal(packed_with):
                tiles = None  # frees the last before the next is made
                tiles, packed_with = pack(own, *scaling), scaling
            logits.append(network.eval()(tiles, sizes, variables, Pass()).logits)
        del tiles
    return torch.stack(logits, 1)
