"""A part of a photo."""

from collections.abc import Sequence
from typing import NamedTuple

from speciesid.errors import DataError

# Detectors let a box overhang the edge a little.
_OVERHANG = 0.05


class Box(NamedTuple):
    """From the top left of the upright photo, in shares of its width and height."""

    x: float
    y: float
    width: float
    height: float

    def corners(self, size: tuple[int, int]) -> tuple[float, float, float, float]:
        """Left, top, right and bottom, in pixels."""
        right, bottom = min(1, self.x + self.width), min(1, self.y + self.height)
        left, top = min(max(0, self.x), right), min(max(0, self.y), bottom)
        return left * size[0], top * size[1], right * size[0], bottom * size[1]

    def side(self, aspect: float) -> float:
        """The longer side, in heights of a photo that is `aspect` times as wide as high."""
        return max(self.width * aspect, self.height)

    def squared(self, aspect: float, grow: float) -> "Box":
        """A square `grow` times as large on the same centre, moved and cut to lie in the photo."""
        side = grow * self.side(aspect)
        width, height = min(1.0, side / aspect), min(1.0, side)
        x = min(max(0.0, self.x + (self.width - width) / 2), 1 - width)
        y = min(max(0.0, self.y + (self.height - height) / 2), 1 - height)
        return Box(x, y, width, height)


WHOLE = Box(0.0, 0.0, 1.0, 1.0)


def checked_box(values: Sequence[float], where: str, flat: bool = False) -> Box:
    """With `flat`, it may have no area."""
    try:
        box = Box(*map(float, values))
        ends = box.x, box.y, box.x + box.width, box.y + box.height
        least = min(box.width, box.height)
        if (least > 0 or (flat and least == 0)) and all(
            -_OVERHANG <= e <= 1 + _OVERHANG for e in ends
        ):
            return box
    except (TypeError, ValueError):
        pass
    raise DataError(
        f"{where} must be x, y, width and height as shares of the photo, "
        f"and lie within it, unlike {values}."
    )
