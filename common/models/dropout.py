"""Dropout that costs one multiplication. On a CPU, fresh masks cost more than the layer."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from morphfed.common.models.aggregator import Pass

type Drop = Callable[[Tensor], Tensor]  # gives a dropout mask like its argument

BLOCK_ROWS = 512  # rows that are processed together, so that their activations stay in the cache
_STARTS = 2**18


@cache
def _stream(rate: float, length: int, dtype: torch.dtype) -> Tensor:
    kept = np.random.default_rng(0).random(_STARTS + length, np.float32) >= rate
    return torch.from_numpy(kept / np.float32(1 - rate)).to(dtype)


def dropout_mask(like: Tensor, rate: float, rng: np.random.Generator) -> Tensor:
    """Zeros and 1/(1 - rate). On a CPU, a window at a random start on one long random stream."""
    if not like.is_cpu:
        generator = torch.Generator(like.device).manual_seed(int(rng.integers(2**63)))
        return like.new_empty(like.shape).bernoulli_(1 - rate, generator=generator).div_(1 - rate)
    size = like.numel()
    stream = _stream(rate, 1 << size.bit_length(), like.dtype)
    start = int(rng.integers(_STARTS))
    return stream[start : start + size].view(like.shape)


def dropout(context: Pass, rate: float) -> Drop | None:
    if context.rng is None or not rate:
        return None
    return partial(dropout_mask, rate=rate, rng=context.rng)
