"""CUDA graphs: a pass is hundreds of small kernels, which Python cannot launch fast enough."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import torch
from torch import Tensor

MAX_GRAPHS = 2048
# Once full, it starts afresh after this many misses, so that a later study gets its own graphs.
MAX_MISSES = 20 * MAX_GRAPHS
ALIGNMENT = 512


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Recorder:
    """Its graphs take turns, so they share the memory for their inputs and for their work."""

    _recordings: dict[Hashable, _Recording]
    _buffer: Tensor
    _misses: int

    def __init__(self) -> None:
        self._lock, self._stream = threading.Lock(), torch.cuda.Stream()
        self._forget()

    def run(self, name: Hashable, work: Callable[..., Tensor], *arguments: object) -> Tensor:
        """`work(*arguments)`, which must be fixed by them and its name, and read nothing back.

        It is recorded once for each shape of the tensors, and value of the other arguments.
        """
        tensors = [one for one in arguments if isinstance(one, Tensor)]
        key = name, *((a.shape, a.dtype) if isinstance(a, Tensor) else a for a in arguments)
        with self._lock, torch.autograd.set_multithreading_enabled(False):
            if recording := self._recordings.get(key):
                for place, tensor in zip(recording.inputs, tensors, strict=True):
                    place.copy_(tensor)
                recording.graph.replay()
                return recording.output.clone()
            result = work(*arguments)  # which also readies this thread's libraries for the shape
            if len(self._recordings) < MAX_GRAPHS:
                *inputs, output = self._places([*tensors, result])
                places = iter(inputs)
                placed = [next(places) if isinstance(one, Tensor) else one for one in arguments]
                graph = self._record(lambda: output.copy_(work(*placed)))
                self._recordings[key] = _Recording(graph, inputs, output)
            elif (misses := self._misses + 1) < MAX_MISSES:
                self._misses = misses
            else:
                self._forget()
            return result

    def _record(self, work: Callable[[], object]) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which waits for the whole GPU and empties the allocator's cache.
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                work()
            finally:
                graph.capture_end()
        return graph

    def _places(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        *starts, size = accumulate([0, *(one.nbytes + -one.nbytes % ALIGNMENT for one in tensors)])
        if size > len(self._buffer):
            self._buffer = self._buffer.new_empty(2 * size)  # earlier graphs keep the last one
        # `data` gives each place a version counter of its own, for autograd's checks.
        return [
            self._buffer[start : start + one.nbytes].view(one.dtype).view(one.shape).data
            for start, one in zip(starts, tensors, strict=True)
        ]

    def _forget(self) -> None:
        self._recordings = {}
        self._buffer = torch.empty(0, dtype=torch.uint8, device="cuda")
        self._pool, self._misses = torch.cuda.graph_pool_handle(), 0


_first_use = threading.Lock()
_recorder = cache(Recorder)


def recorder() -> Recorder:
    with _first_use:
        return _recorder()
