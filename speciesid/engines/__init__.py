"""What runs a network, and on which device."""

import ctypes
import platform
import re
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np

from speciesid.errors import ModelError, SpeciesIdError
from speciesid.media.decode import Pixels, shrink
from speciesid.media.prefetch import cores
from speciesid.models.blueprint import Blueprint
from speciesid.models.vectors import Floats
from speciesid.progress import log

# Importing torch and starting a GPU takes about as long as a laptop needs for this many photos.
LARGE_JOB = 500
GPU_BATCH = 32
# So many cores run an early exit as fast as one process can feed a card.
_MANY_CORES = 8

_uncompiled: set[tuple[str, str | None]] = set()


class Embedded(NamedTuple):
    features: Floats
    maps: Floats
    """N x h x w, highest where the subject is."""


class Engine(Protocol):
    name: str
    """The runtime and its precision."""
    batch_size: int

    def prepare(self, alone: bool) -> None:
        """Do now whatever would slow the first call to `embed`."""

    def embed(self, pixels: Pixels, alone: bool = False) -> Embedded:
        """Run a batch; thread-safe. `alone` means that no other call is coming."""


def check_device(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|torch-cpu|mps|cuda(:\d+)?", device):
        raise SpeciesIdError(
            f"There is no device {device!r}. Use auto, cpu, torch-cpu, cuda, cuda:N or mps."
        )


def choose_device(device: str, photos: int, exits_early: bool = False) -> str:
    if device != "auto":
        return device
    pays = photos >= LARGE_JOB and not (exits_early and cores() >= _MANY_CORES)
    return (find_gpu() if pays else None) or "cpu"


def open_engine(blueprint: Blueprint, device: str) -> Engine:
    if device == "cpu":
        from speciesid.engines.openvino import CannotCompile, OpenVinoEngine

        try:
            return OpenVinoEngine(blueprint)
        except CannotCompile as error:
            name = blueprint.architecture.backbone.name
            if (name, blueprint.own_sha256) not in _uncompiled:  # Its other sizes will fail too.
                _uncompiled.add((name, blueprint.own_sha256))
                log.warning(
                    f"{name} cannot be compiled, so it runs in torch, more slowly ({error})."
                )
    from speciesid.engines.torch import TorchEngine

    return TorchEngine(blueprint, device.removeprefix("torch-"))


@cache
def find_gpu() -> str | None:
    if not _has_gpu_driver():  # Spares machines without one the import of torch.
        return None
    import torch

    if torch.cuda.is_available():
        numbers = range(torch.cuda.device_count())
        if usable := [number for number in numbers if not missing_kernels(number)]:
            return f"cuda:{usable[0]}" if usable[0] else "cuda"
        log.warning(f"Using the CPU, because {missing_kernels(0)}")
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


class Embedder:
    """A network at one size, which shrinks larger pixels to fit."""

    def __init__(self, blueprint: Blueprint, device: str) -> None:
        self.blueprint = blueprint
        self.engine = open_engine(blueprint, device)

    def embed(self, pixels: Iterable[Pixels], alone: bool = False) -> Embedded:
        batch = np.stack([shrink(photo, self.blueprint.size) for photo in pixels])
        seen = self.engine.embed(batch, alone)
        if not np.isfinite(seen.features).all():
            raise ModelError(
                f"The network gave values that are not numbers on {self.engine.name}. "
                "Try --device torch-cpu; if that fails too, its weights are damaged."
            )
        return seen
