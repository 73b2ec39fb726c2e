"""Bags of any sizes that follow each other in one matrix from row 0, worked on all at once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from morphfed.common.hardware import upload


def each_bag(rows: Tensor, sizes: Sequence[int]) -> Sequence[Tensor]:
    return torch.split(rows, [*sizes, len(rows) - sum(sizes)])[:-1]


def bounds(sizes: Sequence[int], device: torch.device) -> tuple[Tensor, Tensor]:
    """Where each bag starts and ends, as columns."""
    counts = upload(np.array(sizes), device)[:, None]
    ends = counts.cumsum(0)
    return ends - counts, ends


def membership(rows: Tensor, sizes: Sequence[int]) -> Tensor:
    """Bags by rows: whether the row is one of the bag's."""
    starts, ends = bounds(sizes, rows.device)
    places = torch.arange(len(rows), device=rows.device)
    return (starts <= places) & (places < ends)


def bag_softmax(scores: Tensor, sizes: Sequence[int]) -> Tensor:
    """Bags by rows: each bag's attention on its own rows. Bags may share their scores."""
    return scores.float().where(membership(scores.movedim(-1, 0), sizes), -torch.inf).softmax(1)


def ranked_rows(scores: Tensor, sizes: Sequence[int]) -> Tensor:
    """All rows, with each bag's in their own places but in order of falling score."""
    order = scores.argsort(descending=True, stable=True)
    owner = torch.bucketize(order, bounds(sizes, scores.device)[1][:, 0], right=True)
    return order[owner.to(torch.int16).argsort(stable=True)]
