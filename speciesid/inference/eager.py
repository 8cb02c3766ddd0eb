"""The torch engine: half precision on a GPU, and the fp32 reference on a CPU."""

import threading

import torch

from speciesid.errors import SpeciesIdError
from speciesid.images.decode import Pixels
from speciesid.inference.engine import Seen
from speciesid.networks.blueprint import Blueprint
from speciesid.networks.network import build_network


class TorchEngine:
    def __init__(self, blueprint: Blueprint, device: str) -> None:
        self._device = torch_device(device)
        self._half = self._device.type != "cpu"
        self._network = build_network(blueprint).to(self._device)
        self._turn = threading.Lock()
        self.name = f"torch-{self._device.type}-{'f16' if self._half else 'f32'}"
        self.batch_size = 32 if self._half else 8

    def prepare(self, alone: bool) -> None:
        """The network is ready once it is built."""

    def embed(self, pixels: Pixels, alone: bool = False) -> Seen:
        with self._turn, torch.inference_mode():
            batch = torch.from_numpy(pixels).to(self._device)
            with torch.autocast(self._device.type, torch.float16, enabled=self._half):
                features, maps = self._network.look(batch)
            if self._half and not features.isfinite().all():  # Some networks overflow 16 bits.
                features, maps = self._network.look(batch)
            return Seen(features.cpu().numpy(), maps.cpu().numpy())


def torch_device(name: str) -> torch.device:
    kind, _, index = name.partition(":")
    if kind == "cuda":
        present = int(index or 0) < torch.cuda.device_count()
    else:
        present = kind == "cpu" or torch.backends.mps.is_available()
    if not present:
        raise SpeciesIdError(f"torch finds no device {name!r} here. Use --device cpu or auto.")
    if name == "cuda":  # Each thread has its own current device, so the number is fixed here.
        return torch.device(name, torch.cuda.current_device())
    return torch.device(name)
