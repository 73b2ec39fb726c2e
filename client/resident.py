"""Slides' features that stay on the GPU between passes, as far as it has room."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from morphfed.client.features.bag import Rows, SlideFeatures
from morphfed.common.hardware import upload

LEAST_FREE_BYTES = 8 * 2**30  # this much, and half the GPU, is left for passes and other programs

# Nothing is evicted: an epoch reads every slide once, so a newcomer is worth no more than the rest.
_resident: WeakKeyDictionary[SlideFeatures, Tensor] = WeakKeyDictionary()


def gather(parts: Sequence[tuple[SlideFeatures, Rows | None]], device: torch.device) -> Tensor:
    """These rows of these slides as one matrix on the GPU, in the precision they are stored in."""
    chosen = [rows for _, rows in parts if rows is not None]
    places = iter(upload(np.concat(chosen), device).split([*map(len, chosen)]) if chosen else ())
    pieces = []
    for slide, rows in parts:
        own = None if rows is None else next(places)
        if (whole := _admitted(slide, device)) is None:
            pieces.append(upload(slide.read(rows), device))
        else:
            pieces.append(whole if own is None else whole.index_select(0, own))
    return torch.cat(pieces)


def _admitted(slide: SlideFeatures, device: torch.device) -> Tensor | None:
    if (whole := _resident.get(slide)) is None:
        free, total = torch.cuda.mem_get_info(device)
        if free - 4 * slide.tiles * slide.space.width > max(LEAST_FREE_BYTES, total // 2):
            whole = _resident[slide] = upload(slide.read(), device)
    return whole
