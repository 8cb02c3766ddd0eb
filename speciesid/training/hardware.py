"""The device and the processes that train: one, or those that torchrun started."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import distributed

from speciesid.engines import find_gpu
from speciesid.engines.torch import torch_device

T = TypeVar("T")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    rank: int = 0
    processes: int = 1
    stack: ExitStack = field(default_factory=ExitStack)
    """Closed when training ends."""

    @property
    def precision(self) -> torch.dtype:
        if self.device.type == "cpu":
            return torch.bfloat16 if cpu_has_bf16() else torch.float32
        if self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        return torch.float16

    @property
    def name(self) -> str:
        return f"torch-{self.device.type}-{str(self.precision).removeprefix('torch.')}"

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    def agree(self, value: T) -> T:
        """The first process's value, so that every process takes the same turn."""
        values = [value]
        if self.processes > 1:
            distributed.broadcast_object_list(values)
        return values[0]


@contextmanager
def training_hardware(device: str) -> Iterator[Hardware]:
    name = (find_gpu() or "cpu") if device == "auto" else device.removeprefix("torch-")
    processes = int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1
    if name == "cuda" and processes > 1:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    chosen = torch_device(name)
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(devices=[]))
        if chosen.type == "cuda":
            stack.enter_context(torch.cuda.device(chosen))
        if chosen.type == "cpu":
            stack.enter_context(_keeping_freed_memory())
        if processes > 1:
            distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
            stack.callback(distributed.destroy_process_group)
        yield Hardware(chosen, distributed.get_rank() if processes > 1 else 0, processes, stack)


def cpu_has_bf16() -> bool:
    # The public get_capabilities() is recent, and this works in older versions too.
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    """glibc returns each large tensor to the kernel, and page faults take a third of a step."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc, trim_threshold, mmap_max = ctypes.CDLL(None), -1, -4
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)
    try:
        yield
    finally:
        libc.mallopt(trim_threshold, 2**27)
        libc.mallopt(mmap_max, 65536)
        libc.malloc_trim(0)
