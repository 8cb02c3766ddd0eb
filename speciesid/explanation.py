"""A heat map of what speaks for a class, laid over the original photo."""

import os
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageEnhance
from PIL.PngImagePlugin import PngInfo

from speciesid.files import atomic_file
from speciesid.media.box import WHOLE, Box
from speciesid.media.decode import load_image, load_pixels
from speciesid.media.find import DRAWN
from speciesid.models.blueprint import Blueprint
from speciesid.models.folder import Model
from speciesid.models.vectors import Floats
from speciesid.pipeline.subject import picture_in_square
from speciesid.records import Observation, Prediction
from speciesid.taxonomy.taxon import Taxon

if TYPE_CHECKING:
    from speciesid.nn.network import Network

_MOST_COVER = 0.6
# In full colour, an orange wing would pass for heat.
_COLOUR_LEFT = 0.25


@dataclass(frozen=True, kw_only=True)
class Explanation:
    taxon: Taxon
    """The class that is explained."""
    probability: float
    heat: Floats = field(repr=False)
    """From 0 to 1, for each pixel of the upright photo."""
    overlay: Image.Image
    prediction: Prediction

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the overlay as PNG or JPEG, marked so that it is never taken for a photo."""
        (comment := PngInfo()).add_text("Comment", DRAWN)
        kind = "PNG" if Path(path).suffix.lower() == ".png" else "JPEG"
        with atomic_file(Path(path)) as file:
            self.overlay.save(file, kind, quality=90, compress_level=1, pnginfo=comment)


class Explainer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._network: Network | None = None
        self._turn = threading.Lock()

    def explain(self, scored: Observation, prediction: Prediction, position: int) -> Explanation:
        from speciesid.nn.grad_cam import heat_map
        from speciesid.nn.network import build_network

        assert scored.scores is not None
        photo, blueprint = scored.source, Blueprint.of(self._model)
        pixels = load_pixels(photo, blueprint.size, scored.view)
        with self._turn:
            self._network = self._network or build_network(blueprint)
            square = heat_map(self._network, pixels, self._model.head.direction(position))
        image = load_image(photo)
        heat = _on_photo(square, scored.view, image.size)
        return Explanation(
            taxon=self._model.config.taxa[position],
            probability=float(scored.scores[position]),
            heat=np.divide(np.asarray(heat), 255, dtype=np.float32),
            overlay=_overlay(image, heat, scored.view),
            prediction=prediction,
        )


def _on_photo(square: Floats, view: Box, size: tuple[int, int]) -> Image.Image:
    """Undo the padding, the stretch and the crop."""
    left, top, right, bottom = map(round, view.corners(size))
    shape = max(1, right - left), max(1, bottom - top)
    seen = Image.fromarray(np.round(square * 255).astype(np.uint8))
    picture = picture_in_square(shape[0] / shape[1]).corners(seen.size)
    heat = Image.new("L", size)
    heat.paste(seen.resize(shape, Image.Resampling.BILINEAR, picture), (left, top))
    return heat


def _overlay(image: Image.Image, heat: Image.Image, view: Box) -> Image.Image:
    colours = heat.copy()
    colours.putpalette(colormaps["inferno"](np.linspace(0.3, 1, 256), bytes=True)[:, :3].tobytes())
    cover = heat.point(lambda value: round(_MOST_COVER * min(255, 2 * value)))
    faded = ImageEnhance.Color(image).enhance(_COLOUR_LEFT)
    overlay = Image.composite(colours.convert("RGB"), faded, cover)
    if view != WHOLE:
        width = max(1, max(image.size) // 400)
        ImageDraw.Draw(overlay).rectangle(view.corners(image.size), outline="white", width=width)
    overlay.info["comment"] = DRAWN
    return overlay
