"""Finding the subject in a backbone's map, and the crop that shows it as training photos do."""

import numpy as np

from speciesid.media.box import Box
from speciesid.media.decode import fitted
from speciesid.models.vectors import Floats

# The subject is where the map rises this far from its median towards its peak.
_LEVEL = 0.2
_FINE = 1000


def subject_cells(heat: Floats) -> Box:
    """The heaviest connected patch, in shares of the map."""
    heat = (heat - np.median(heat)).clip(0)
    left = set(map(tuple, np.argwhere(heat >= _LEVEL * heat.max()).tolist()))
    patches = []
    while left:
        patch = [min(left)]
        left.remove(patch[0])
        for row, column in patch:
            near = {(row + down, column + across) for down in (-1, 0, 1) for across in (-1, 0, 1)}
            patch += sorted(near & left)
            left -= near
        patches.append(np.array(patch))
    cells = max(patches, key=lambda patch: heat[tuple(patch.T)].sum())
    (top, start), (bottom, end) = cells.min(axis=0) / heat.shape, (cells.max(0) + 1) / heat.shape
    return Box(*map(float, (start, top, end - start, bottom - top)))


def typical_subject_size(maps: Floats) -> float | None:
    """The share of the side that the subject takes. None if the maps are too coarse to show it."""
    if maps.shape[1] < 2:
        return None
    sample = maps[:: 1 + len(maps) // 1000]
    return round(float(np.median([max(subject_cells(heat)[2:]) for heat in sample])), 4)


def picture_in_square(aspect: float) -> Box:
    """Where a picture of this shape lies among the pixels that a network sees."""
    width, height = (side / _FINE for side in fitted((aspect, 1), _FINE))
    return Box((1 - width) / 2, (1 - height) / 2, width, height)


def subject_in_photo(heat: Floats, view: Box, aspect: float) -> Box:
    """The subject's box in the photo, from the map of its part `view`."""
    cells = subject_cells(heat)
    picture = picture_in_square(aspect * view.width / view.height)
    across, down = view.width / picture.width, view.height / picture.height
    x, y = view.x + (cells.x - picture.x) * across, view.y + (cells.y - picture.y) * down
    return Box(x, y, cells.width * across, cells.height * down)
