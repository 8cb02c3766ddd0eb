"""CUDA graphs. Launching a small network's kernels from Python takes longer than running them."""

import warnings
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


class CudaGraph(Generic[T]):
    """Calls `function` on tensors of fixed shapes, and from the third call on replays its kernels.

    The result of a replay is overwritten by the next. Not thread-safe.
    """

    def __init__(self, function: Callable[..., T]) -> None:
        self._function, self._calls, self._waits = function, 0, False
        self._recording: tuple[torch.cuda.CUDAGraph, list[Tensor], T] | None = None

    def __call__(self, *inputs: Tensor) -> T:
        self._calls += 1
        if self._calls == 1 or self._waits:  # The first call sets up the libraries.
            return self._function(*inputs)
        if self._calls == 2:
            return self._watch(inputs)
        if not self._recording:
            graph, held = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._recording = graph, held, self._function(*held)
        graph, held, result = self._recording
        for target, tensor in zip(held, inputs, strict=True):
            target.copy_(tensor)
        graph.replay()
        return result

    def _watch(self, inputs: tuple[Tensor, ...]) -> T:
        """Code that waits for the GPU, as a branch on a tensor does, cannot be recorded."""
        before = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action="always") as caught:
            torch.cuda.set_sync_debug_mode("warn")
            try:
                result = self._function(*inputs)
            finally:
                torch.cuda.set_sync_debug_mode(before)
        self._waits = any("called a synchronizing" in str(each.message) for each in caught)
        return result
