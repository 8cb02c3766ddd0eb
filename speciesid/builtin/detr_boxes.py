"""From DETR's hundred guesses to a photo's detections."""

from typing import get_args

import numpy as np

from speciesid.engines import Embedder, check_device
from speciesid.media.box import WHOLE, Box
from speciesid.media.decode import Photo
from speciesid.models.blueprint import Blueprint
from speciesid.models.config import Architecture, BackboneConfig, HeadConfig, Preprocessing
from speciesid.pipeline.subject import picture_in_square
from speciesid.plugin.contracts import Backbone
from speciesid.records import Category, Detection

# Boxes that share this much of their union are of one thing.
_SAME = 0.6


class Finder:
    def __init__(self, network: Backbone, device: str, threshold: float) -> None:
        check_device(device)
        architecture = Architecture(
            backbone=BackboneConfig(
                name=network.name, plugin="builtin", weights=network.weights, int8=network.int8
            ),
            head=HeadConfig(normalize=False),
            preprocessing=Preprocessing(
                size=network.image_size, mean=network.mean, std=network.std
            ),
        )
        self._embedder, self._threshold = Embedder(Blueprint(architecture), device), threshold

    def __call__(self, photo: Photo) -> list[Detection] | None:
        # Half, since a photo is decoded at twice the size that is asked for.
        whole = photo.decoded((size := self._embedder.blueprint.size) // 2, WHOLE)
        guesses = self._embedder.embed([whole.pixels(size, WHOLE)]).features.reshape(-1, 7)
        (chances, centres, sizes), picture = (
            np.hsplit(guesses, [3, 5]),
            picture_in_square(whole.aspect),
        )
        start, end = (
            ((centres + k * sizes - picture[:2]) / picture[2:]).clip(0, 1) for k in (-0.5, 0.5)
        )
        found: list[Detection] = []
        for row in np.argsort(-chances.max(axis=1), kind="stable"):
            if (chance := float(chances[row].max())) < self._threshold:
                break
            box = Box(*np.append(start[row], end[row] - start[row]).round(4).tolist())
            kind = get_args(Category)[chances[row].argmax()]
            if not any(each.category == kind and _overlap(each.box, box) > _SAME for each in found):
                found.append(Detection(kind, min(1, round(chance, 3)), box))
        return found or None


def _overlap(one: Box, other: Box) -> float:
    width = min(one.x + one.width, other.x + other.width) - max(one.x, other.x)
    height = min(one.y + one.height, other.y + other.height) - max(one.y, other.y)
    shared = max(0, width) * max(0, height)
    return shared / max(one.width * one.height + other.width * other.height - shared, 1e-9)
