"""Pictures with which to try a network when no photo is at hand."""

import numpy as np
from PIL import Image

from speciesid.media.decode import Pixels


def synthetic_pixels(count: int, size: int) -> Pixels:
    """Blotches of colour, the same at every call."""
    coarse = np.random.default_rng(0).integers(0, 256, (count, 6, 6, 3), np.uint8)
    grown = (
        Image.fromarray(each).resize((size, size), Image.Resampling.BICUBIC) for each in coarse
    )
    return np.stack([np.asarray(picture) for picture in grown])
