"""What runs a network, and which one to use for a job."""

import ctypes
import os
import platform
import re
import sys
from functools import cache
from typing import NamedTuple, Protocol

from speciesid.errors import SpeciesIdError
from speciesid.images.decode import Pixels
from speciesid.networks.blueprint import Blueprint
from speciesid.progress import say
from speciesid.store.classifier import Floats

# Importing torch and starting a GPU takes about as long as a laptop needs for this many photos.
LARGE_JOB = 500

_uncompiled: set[tuple[str, str | None]] = set()


class Seen(NamedTuple):
    features: Floats
    maps: Floats
    """N x h x w, highest where the subject is."""


class Engine(Protocol):
    name: str
    """The runtime and its precision."""
    batch_size: int

    def prepare(self) -> None:
        """Do now whatever would slow the first call to `embed` for a lone photo."""

    def embed(self, pixels: Pixels, alone: bool = False) -> Seen:
        """Run a batch; thread-safe. `alone` means that no other call is coming."""


def check_device(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|torch-cpu|mps|cuda(:\d+)?", device):
        raise SpeciesIdError(
            f"There is no device {device!r}. Use auto, cpu, torch-cpu, cuda, cuda:N or mps."
        )


def choose_device(device: str, photos: int) -> str:
    if device != "auto":
        return device
    return (find_gpu() if photos >= LARGE_JOB else None) or "cpu"


def open_engine(blueprint: Blueprint, device: str) -> Engine:
    if device == "cpu":
        from speciesid.inference.compiled import CompiledEngine
        from speciesid.inference.runtime import CannotCompile

        try:
            return CompiledEngine(blueprint)
        except CannotCompile as error:
            name = blueprint.architecture.backbone.name
            if (name, blueprint.own_sha256) not in _uncompiled:  # Its other sizes will fail too.
                _uncompiled.add((name, blueprint.own_sha256))
                say(f"{name} cannot be compiled, so it runs in torch, more slowly ({error}).")
    from speciesid.inference.eager import TorchEngine

    return TorchEngine(blueprint, device.removeprefix("torch-"))


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def find_gpu() -> str | None:
    if not _has_gpu_driver():  # Spares machines without one the import of torch.
        return None
    import torch

    if torch.cuda.is_available():
        numbers = range(torch.cuda.device_count())
        if usable := [number for number in numbers if not missing_kernels(number)]:
            return f"cuda:{usable[0]}" if usable[0] else "cuda"
        say(f"Using the CPU, because {missing_kernels(0)}")
    return "mps" if torch.backends.mps.is_available() else None


def missing_kernels(number: int) -> str | None:
    """Why the installed torch cannot run on this CUDA card, if it cannot."""
    import torch

    card = torch.cuda.get_device_capability(number)
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    # A binary runs on later cards of its own generation, and PTX on every later card.
    if not builds or any(
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in builds
    ):
        return None
    return (
        f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name(number)} "
        f"(compute capability {card[0]}.{card[1]}). A torch build for another CUDA version may."
    )


def _has_gpu_driver() -> bool:
    if platform.system() == "Darwin":
        return platform.machine() == "arm64"
    try:
        ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1")
    except OSError:
        return False
    return True
