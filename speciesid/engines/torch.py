"""The torch engine: half precision on a GPU, and the fp32 reference on a CPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from os import getpid

import numpy as np
import torch
from torch import Tensor

from speciesid.engines import GPU_BATCH, Embedded, missing_kernels
from speciesid.engines.cuda_graph import CudaGraph
from speciesid.errors import SpeciesIdError
from speciesid.media.decode import Pixels
from speciesid.models.blueprint import Blueprint
from speciesid.nn.network import build_network


@cache
def _worker(process: int) -> ThreadPoolExecutor:
    """All of torch's work is on one thread: cuDNN is set up for each thread, which cannot be done
    while a graph is being recorded. A forked process needs a thread of its own."""
    return ThreadPoolExecutor(1)


class TorchEngine:
    def __init__(self, blueprint: Blueprint, device: str) -> None:
        self._device = torch_device(device)
        self._half = self._device.type != "cpu"
        self._network = _worker(getpid()).submit(build_network(blueprint).to, self._device).result()
        self._graphs: dict[int, CudaGraph[tuple[Tensor, Tensor]]] = {}
        self.name = f"torch-{self._device.type}-{'f16' if self._half else 'f32'}"
        self.batch_size = GPU_BATCH if self._half else 8

    def prepare(self, alone: bool) -> None:
        """The network is ready once it is built."""

    def embed(self, pixels: Pixels, alone: bool = False) -> Embedded:
        return _worker(getpid()).submit(self._embed, pixels).result()

    def _embed(self, pixels: Pixels) -> Embedded:
        with torch.inference_mode():
            batch = torch.from_numpy(pixels).to(self._device)
            run = self._replay if self._device.type == "cuda" else self._forward
            embedded = Embedded(*(part.cpu().numpy()[: len(pixels)] for part in run(batch)))
            if self._half and not np.isfinite(embedded.features).all():  # Some overflow 16 bits.
                return Embedded(
                    *(part.cpu().numpy() for part in self._network.features_and_maps(batch))
                )
            return embedded

    def _forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(self._device.type, torch.float16, enabled=self._half):
            return self._network.features_and_maps(batch)

    def _replay(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Batches are filled up to a power of two, so that few shapes need recording."""
        count = 1 << (len(batch) - 1).bit_length()
        with torch.cuda.device(self._device):
            replay = self._graphs.setdefault(count, CudaGraph(self._forward))
            return replay(torch.cat([batch, batch[: count - len(batch)]]))


def torch_device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if kind == "cuda":
        present = int(index or 0) < torch.cuda.device_count()
    else:
        present = kind == "cpu" or torch.backends.mps.is_available()
    if not present:
        raise SpeciesIdError(f"torch finds no device {name!r} here. Use --device cpu or auto.")
    if kind != "cuda":
        return torch.device(name)
    # Each thread has its own current device, so the number is fixed here.
    number = int(index or torch.cuda.current_device())
    if why := missing_kernels(number):
        raise SpeciesIdError(f"Cannot use {name}, because {why}")
    return torch.device(kind, number)
