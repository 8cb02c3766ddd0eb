"""The one route from a photo to the pixels a network sees, in prediction and in training."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from speciesid.images.box import WHOLE, Box
from speciesid.images.capture import Capture, read_capture
from speciesid.images.colour import flatten, to_srgb
from speciesid.images.formats import ImageInput, opened
from speciesid.images.identity import fingerprint, photo_id

Pixels = NDArray[np.uint8]

# Cached features are keyed by this. Raise it when a change here alters the pixels.
PIPELINE_VERSION = 1

# Usual photos (up to 3:2) fill the square. Stretching longer ones further costs more accuracy
# than padding the rest does.
MOST_STRETCH = 1.5
_MOST_KEPT = 2_500_000
# The ImageNet mean, which most backbones normalise to zero.
PADDING = (124, 116, 104)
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
    image: Image.Image
    """The whole photo, upright. A JPEG may have been decoded at a fraction of its size."""
    profile: bytes | None
    """The colour profile, which is still to be applied: that is cheaper once small."""
    capture: Capture
    is_full_size: bool

    @property
    def aspect(self) -> float:
        return self.image.width / self.image.height

    def pixels(self, size: int, box: Box) -> Pixels:
        """The part `box`, in sRGB, fitted into `size` x `size` x 3."""
        corners = box.corners(self.image.size)
        shape = fitted((corners[2] - corners[0], corners[3] - corners[1]), size)
        part = to_srgb(self.image.resize(shape, Image.Resampling.BICUBIC, corners), self.profile)
        if shape == (size, size):
            return np.array(part)
        square = Image.new("RGB", (size, size), PADDING)
        square.paste(part, ((size - part.width) // 2, (size - part.height) // 2))
        return np.array(square)

    def kept(self) -> "Decoded | None":
        """A copy that outlasts the file, if it is small enough to keep for cropping."""
        small = self.image.width * self.image.height <= _MOST_KEPT
        return self._replace(image=self.image.copy()) if small else None


def load_pixels(source: ImageInput, size: int, box: Box = WHOLE) -> Pixels:
    with decoded(source, size, box) as photo:
        return photo.pixels(size, box)


def decoded(
    source: ImageInput, size: int, box: Box, identify: bool = False
) -> AbstractContextManager[Decoded]:
    """The photo, with enough detail to see its part `box` at `size`."""
    # Twice the size needed keeps the result close to that of a full decode.
    return _reduced(source, 2 * size, box, identify)


def load_thumbnail(source: ImageInput, side: int, box: Box) -> Image.Image:
    """The part `box`, in its own shape and with no metadata."""
    with _reduced(source, side * 2 // 3, box) as (image, profile, *_):
        left, top, right, bottom = corners = box.corners(image.size)
        scale = min(1, side / max(right - left, bottom - top))
        shape = max(1, round(scale * (right - left))), max(1, round(scale * (bottom - top)))
        small = to_srgb(image.resize(shape, Image.Resampling.BICUBIC, corners), profile)
    small.info = {}
    return small


@contextmanager
def _reduced(source: ImageInput, side: int, box: Box, identify: bool = False) -> Iterator[Decoded]:
    """JPEG can decode at 1/2, 1/4 or 1/8 scale. This leaves `box` at least `side` pixels."""
    with opened(source) as image:
        if isinstance(source, Image.Image):
            yield Decoded(*_upright(image), Capture(), True)
            return
        full = image.size
        image.draft(None, fitted(full, round(side / max(1e-3, min(box.width, box.height)))))
        is_full_size = image.size == full
        capture = _capture(source, image) if identify else Capture()
        yield Decoded(*_upright(image), capture, is_full_size)


def load_capture(source: ImageInput) -> Capture:
    """What a photo says of itself, without decoding it if that can be avoided."""
    with opened(source) as image:
        return _capture(source, image)


def _capture(source: ImageInput, image: Image.Image) -> Capture:
    capture = read_capture(image)  # Before a TIFF is loaded, which may close it.
    if not isinstance(source, str | os.PathLike):
        return capture
    return capture._replace(fingerprint=fingerprint(source), photo_id=photo_id(image))


def load_image(source: ImageInput) -> Image.Image:
    """A copy of the whole photo at its full size, upright, in sRGB and with no metadata."""
    with opened(source) as image:
        image = to_srgb(*_upright(image))
    image.info = {}
    return image


def fitted(shape: tuple[float, float], side: int) -> tuple[int, int]:
    """The long side becomes `side`, and the short side is stretched towards it."""
    scale = MOST_STRETCH * side / max(shape)
    width, height = (min(side, max(1, round(length * scale))) for length in shape)
    return width, height


def shrink(pixels: Pixels, size: int) -> Pixels:
    if len(pixels) == size:
        return pixels
    return np.array(Image.fromarray(pixels).resize((size, size), Image.Resampling.BICUBIC))


def _upright(image: Image.Image) -> tuple[Image.Image, bytes | None]:
    """In RGB, with the colour profile that is still to be applied."""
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
