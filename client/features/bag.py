"""One slide's features, whichever tool wrote them."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from morphfed.common.errors import InputError
from morphfed.common.feature_space import FeatureSpace

type Rows = NDArray[np.integer[Any]]
type Features = NDArray[np.floating[Any]]
type RowReader = Callable[[Rows | None], Features]
type Lazy = Callable[[], NDArray[Any] | None]


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class SlideFeatures:
    path: Path
    tiles: int
    space: FeatureSpace
    read_rows: RowReader
    read_coords: Lazy = lambda: None
    read_morphology: Lazy = lambda: None

    def read(self, rows: Rows | None = None) -> Features:
        """The bag, or some of its rows, as float16 or float32. It may be a view: never write."""
        features = self.read_rows(rows)
        usable = features.dtype in (np.float16, np.float32)
        return features if usable else features.astype(np.float32)

    @property
    def coords(self) -> NDArray[np.int64] | None:
        """Each tile's top-left (x, y) in level-0 pixels. Read from disk on each use."""
        return self._per_tile("coordinates", self.read_coords(), (self.tiles, 2))

    @property
    def morphology(self) -> NDArray[np.int64] | None:
        """Each tile's morphology label. Read from disk on each use."""
        return self._per_tile("morphology labels", self.read_morphology(), (self.tiles,))

    def _per_tile(
        self, what: str, values: NDArray[Any] | None, shape: tuple[int, ...]
    ) -> NDArray[np.int64] | None:
        if values is None:
            return None
        if values.shape != shape or values.dtype.kind not in "iuf" or (values % 1 != 0).any():
            raise InputError(
                f"{self.path}: its {what} ({values.dtype}, shape {values.shape}) are not whole "
                f"numbers of shape {shape}. Write the file again."
            )
        return values.astype(np.int64)


def check_bag(path: Path, shape: Sequence[int], *, floating: bool) -> tuple[int, int]:
    """The number of tiles and the width of a table of features."""
    if len(shape) == 1:
        raise InputError(
            f"{path}: holds one vector for the whole slide. Use the tile features instead."
        )
    if len(shape) != 2 or not floating:
        raise InputError(
            f"{path}: its features have shape {tuple(shape)}, or are not floating-point numbers. "
            "Save one row of floats for each tile."
        )
    if 0 in shape:
        raise InputError(f"{path}: holds no tiles. Embed the slide again, or remove the file.")
    return shape[0], shape[1]


def declared_encoder(name: object) -> str | None:
    """The encoder that a file names, fit to send: all but a plain name becomes a digest."""
    if name is None:
        return None
    text = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,31}", text):
        return text
    return f"unnamed-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}"
