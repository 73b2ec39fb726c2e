"""A patient's bag: all tiles of all their slides, read from the feature files on demand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from morphfed.client.features.files import SlideFeatures
from morphfed.client.resident import gather
from morphfed.common.hardware import best_dtype
from morphfed.common.models.aggregator import padded
from morphfed.common.models.dropout import BLOCK_ROWS

type Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Bag:
    slides: tuple[SlideFeatures, ...]
    rows: Rows | None = None  # sorted; None is all of them

    def __len__(self) -> int:
        return sum(slide.tiles for slide in self.slides) if self.rows is None else len(self.rows)

    @property
    def used_rows(self) -> Rows:
        """Among all tiles of its slides."""
        return np.arange(len(self)) if self.rows is None else self.rows

    def subset(self, rows: Rows) -> Bag:
        return Bag(self.slides, rows if self.rows is None else self.rows[rows])

    def parts(self) -> Iterator[tuple[SlideFeatures, Rows | None]]:
        """Each slide that has tiles in the bag, with its own rows; None is all of them."""
        start, rows = 0, self.rows
        for slide in self.slides:
            if rows is None:
                yield slide, None
            elif len(own := rows[(rows >= start) & (rows < start + slide.tiles)] - start):
                yield slide, own
            start += slide.tiles

    def blocks(self) -> Iterator[Tensor]:
        """The tiles, a few hundred at a time."""
        for slide, rows in self.parts():
            yield from torch.from_numpy(slide.read(rows)).split(BLOCK_ROWS)


def pack(bags: Sequence[Bag], shift: Tensor, factor: Tensor) -> Tensor:
    """The bags' scaled tiles as one matrix in the fastest precision, padded with rows of zeros."""
    count = sum(map(len, bags))
    tiles = shift.new_empty(padded(count), len(shift), dtype=best_dtype(shift.device))
    tiles[count:] = 0
    if not shift.is_cpu:
        stored = gather([part for bag in bags for part in bag.parts()], shift.device)
        torch.addcmul(shift, stored, factor, out=tiles[:count])
        return tiles
    start, scales = 0, bool(shift.any() or (factor != 1).any())
    for bag in bags:
        for block in bag.blocks():
            scaled = shift.addcmul(block.float(), factor) if scales else block
            tiles[start : start + len(block)] = scaled
            start += len(block)
    return tiles
