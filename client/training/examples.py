"""Anchors with their partners and sampled tiles, laid out for one pass through the network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from morphfed.client.bags import Bag
from morphfed.client.training.patients import Patients
from morphfed.client.training.sampling import Indices, draw_partners, sample_tiles
from morphfed.common.models.aggregator import padded
from morphfed.common.models.contrast import PATIENTS


@dataclass(frozen=True)
class Examples:
    partners: list[Bag]  # only their sampled tiles, which are packed after the anchors' bags
    # Examples by sampled tiles, with -1 for padding.
    row: Indices
    seat: Indices  # 0 is the anchor
    morphology: Indices
    outcome: Indices  # examples by seats


def draw_examples(
    anchors: Sequence[int],
    kept: Sequence[Indices],
    patients: Patients,
    pool: tuple[Indices, Indices],
    limit: int,
    rng: np.random.Generator,
) -> Examples:
    """`kept` are the rows of each anchor's bag that are packed."""
    label, partners = patients.label, []
    layout = np.full((3, len(anchors), padded(PATIENTS * limit)), -1)
    outcome = np.zeros((len(anchors), PATIENTS), np.int64)
    starts = np.cumsum([0, *map(len, kept)])
    next_row, longest = starts[-1], 0
    for example, anchor in enumerate(anchors):
        # Nobody is concordant or discordant with an unknown outcome.
        known = not np.isnan(label[anchor])
        others = draw_partners(anchor, int(label[anchor]), pool, rng) if known else []
        filled = 0
        for seat, member in enumerate([anchor, *others]):
            morphology = patients.morphology[member][kept[example] if seat == 0 else slice(None)]
            rows = sample_tiles(morphology, limit, rng)
            if seat == 0:
                packed = starts[example] + rows
            else:
                packed = next_row + np.arange(len(rows))
                next_row += len(rows)
                partners.append(patients.bags[member].subset(rows))
            described = (packed, np.full(len(rows), seat), morphology[rows])
            layout[:, example, filled : filled + len(rows)] = described
            outcome[example, seat] = label[member] == 1
            filled += len(rows)
        longest = max(longest, filled)
    row, seats, morphologies = layout[:, :, : padded(longest)]
    return Examples(partners, row, seats, morphologies, outcome)
