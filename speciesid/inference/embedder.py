"""A network on one device."""

from collections.abc import Iterable

import numpy as np

from speciesid.errors import ModelError
from speciesid.images.decode import Pixels, shrink
from speciesid.inference.engine import Seen, open_engine
from speciesid.networks.blueprint import Blueprint


class Embedder:
    """A network at one size, which shrinks larger pixels to fit."""

    def __init__(self, blueprint: Blueprint, device: str) -> None:
        self.blueprint = blueprint
        self.engine = open_engine(blueprint, device)

    def see(self, pixels: Iterable[Pixels], alone: bool = False) -> Seen:
        batch = np.stack([shrink(photo, self.blueprint.size) for photo in pixels])
        seen = self.engine.embed(batch, alone)
        if not np.isfinite(seen.features).all():
            raise ModelError(
                f"The network gave values that are not numbers on {self.engine.name}. "
                "Try --device torch-cpu; if that fails too, its weights are damaged."
            )
        return seen
