"""The one route from a photo to the pixels a network sees, in prediction and in training."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from speciesid.images.box import WHOLE, Box
from speciesid.images.capture import Capture, read_capture
from speciesid.images.colour import flatten, to_srgb
from speciesid.images.formats import ImageInput, opened

Pixels = NDArray[np.uint8]

# Cached features are keyed by this. Raise it when a change here alters the pixels.
PIPELINE_VERSION = 1

# Usual photos (up to 3:2) fill the square. Stretching longer ones further costs more accuracy
# than padding the rest does.
_MOST_STRETCH = 1.5
_MOST_KEPT = 2_500_000
# The ImageNet mean, which most backbones normalise to zero.
_PADDING = (124, 116, 104)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Decoded(NamedTuple):
    pixels: Pixels
    aspect: float
    """The upright photo's width over its height."""
    capture: Capture
    reduced: Image.Image | None
    """The whole photo as it was decoded, if that is small enough to keep for cropping."""


def load_pixels(source: ImageInput, size: int, box: Box = WHOLE) -> Pixels:
    """The part `box` of the photo, upright and in sRGB, fitted into `size` x `size` x 3."""
    return decode(source, size, box).pixels


def decode(source: ImageInput, size: int, box: Box = WHOLE, grow: float | None = None) -> Decoded:
    """`load_pixels`, with more facts. `grow` first makes the box a square that much larger."""
    # Twice the size needed keeps the result close to that of a full decode.
    with _reduced(source, 2 * size, box) as (image, profile, capture):
        aspect = image.width / image.height
        corners = (box.squared(aspect, grow) if grow else box).corners(image.size)
        shape = fitted((corners[2] - corners[0], corners[3] - corners[1]), size)
        part = to_srgb(image.resize(shape, Image.Resampling.BICUBIC, corners), profile)
        reduced = image.copy() if image.width * image.height <= _MOST_KEPT else None
    if reduced:
        reduced.info = {"icc_profile": profile}
    square = Image.new("RGB", (size, size), _PADDING)
    square.paste(part, ((size - part.width) // 2, (size - part.height) // 2))
    return Decoded(np.array(square), aspect, capture, reduced)


def load_thumbnail(source: ImageInput, side: int, box: Box) -> Image.Image:
    """The part `box`, in its own shape and with no metadata."""
    with _reduced(source, side * 2 // 3, box) as (image, profile, _):
        left, top, right, bottom = corners = box.corners(image.size)
        scale = min(1, side / max(right - left, bottom - top))
        shape = max(1, round(scale * (right - left))), max(1, round(scale * (bottom - top)))
        small = to_srgb(image.resize(shape, Image.Resampling.BICUBIC, corners), profile)
    small.info = {}
    return small


@contextmanager
def _reduced(
    source: ImageInput, side: int, box: Box
) -> Iterator[tuple[Image.Image, bytes | None, Capture]]:
    """JPEG can decode at 1/2, 1/4 or 1/8 scale. This leaves `box` at least `side` pixels."""
    with opened(source) as image:
        if isinstance(source, Image.Image):
            yield *_upright(image), Capture()
            return
        image.draft(None, fitted(image.size, round(side / max(1e-3, min(box.width, box.height)))))
        capture = read_capture(image)  # Before a TIFF is loaded, which may close it.
        yield *_upright(image), capture


def load_image(source: ImageInput) -> Image.Image:
    """A copy of the whole photo at its full size, upright, in sRGB and with no metadata."""
    with opened(source) as image:
        image = to_srgb(*_upright(image))
    image.info = {}
    return image


def fitted(shape: tuple[float, float], side: int) -> tuple[int, int]:
    """The long side becomes `side`, and the short side is stretched towards it."""
    scale = _MOST_STRETCH * side / max(shape)
    width, height = (min(side, max(1, round(length * scale))) for length in shape)
    return width, height


def shrink(pixels: Pixels, size: int) -> Pixels:
    if len(pixels) == size:
        return pixels
    return np.array(Image.fromarray(pixels).resize((size, size), Image.Resampling.BICUBIC))


def _upright(image: Image.Image) -> tuple[Image.Image, bytes | None]:
    """In RGB, with the colour profile that is still to be applied: that is cheaper once small."""
    image.load()  # Before the tag is read: loading a TIFF turns it upright and drops the tag.
    profile = image.info.get("icc_profile")
    turn = _UPRIGHT.get(_orientation(image))
    image = flatten(image)
    if image.mode == "CMYK":  # Inks do not average as light does, so this cannot wait.
        image, profile = to_srgb(image, profile), None
    return image if turn is None else image.transpose(turn), profile


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError):  # Damaged metadata leaves the pixels usable.
        return 1
