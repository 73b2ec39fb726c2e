"""Fold models side by side. Small matrices use a core each better than they share several."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import torch

from morphfed.common.hardware import best_device

MAX_WORKERS = 5  # each holds the activations of one pass

_room = threading.Condition()
_shares: list[float] = []  # of the passes under way


@contextmanager
def room_for(share: float) -> Iterator[None]:
    """Wait until a pass that takes this share of the memory budget fits, or can run alone."""
    with _room:
        _room.wait_for(lambda: not _shares or sum(_shares) + share <= 1)
        _shares.append(share)
    try:
        yield
    finally:
        with _room:
            _shares.remove(share)
            _room.notify_all()


@cache
def _workers() -> ThreadPoolExecutor:
    cores = os.process_cpu_count() or 1
    count = min(cores, MAX_WORKERS) if best_device().type == "cpu" else MAX_WORKERS

    def start() -> None:
        # The thread count affects rounding, so it depends on the machine and on nothing else.
        torch.get_num_threads()  # runs the lazy set-up that would undo the next line
        torch.set_num_threads(max(1, cores // count))
        # Else all folds' backward passes on a GPU would queue for one further thread.
        torch.autograd.set_multithreading_enabled(False)

    return ThreadPoolExecutor(count, "fold", start)


def side_by_side[T, R](work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    threads = torch.get_num_threads()
    try:
        return list(_workers().map(work, items))
    finally:
        torch.set_num_threads(threads)  # the workers' setting would become new threads' default
