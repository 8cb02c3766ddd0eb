"""The one route from a photo to the pixels a network sees, in prediction and in training."""

import math
import os
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile

from speciesid.errors import ImageError
from speciesid.media.box import WHOLE, Box
from speciesid.media.colour import flatten, to_srgb
from speciesid.media.find import is_video
from speciesid.media.formats import ImageInput, opened
from speciesid.media.metadata import Metadata, read_metadata

Pixels = NDArray[np.uint8]

# Cached features are keyed by this. Raise it when a change here alters the pixels.
PIPELINE_VERSION = 1

# Usual photos (up to 3:2) fill the square. Stretching longer ones further costs more accuracy
# than padding the rest does.
MOST_STRETCH = 1.5
_MOST_KEPT = 2_500_000
# Decoding at twice the size needed keeps the result close to that of a full decode.
_DETAIL = 2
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

    def thumbnail(self, side: int, box: Box) -> Image.Image:
        """The part `box`, in its own shape and with no metadata."""
        left, top, right, bottom = corners = box.corners(self.image.size)
        scale = min(1, side / max(right - left, bottom - top))
        shape = max(1, round(scale * (right - left))), max(1, round(scale * (bottom - top)))
        small = to_srgb(self.image.resize(shape, Image.Resampling.BICUBIC, corners), self.profile)
        small.info = {}
        return small


class Photo:
    """A photo that is decoded no more finely than its uses need. Its methods raise ImageError."""

    def __init__(
        self,
        source: ImageInput,
        size: int | None = None,
        box: Box = WHOLE,
        with_metadata: bool = True,
    ) -> None:
        """With `size`, it is decoded at once, for its part `box`."""
        self.path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        self.metadata, self._source = Metadata(), source
        self._decoded: Decoded | None = None
        with opened(source) as image:
            if with_metadata and not isinstance(source, Image.Image):
                self.metadata = read_metadata(
                    image, source if isinstance(source, bytes) else self.path
                )
            # Only a JPEG has an id without being decoded, and decodes faster when smaller.
            if size or not isinstance(image, JpegImageFile):
                self._decoded = _reduced(image, _DETAIL * (size or 1), box, source)

    def image(self, side: int) -> Image.Image:
        """All of it, upright and in sRGB, with a longer side of at most `side` pixels."""
        return self.decoded(side, WHOLE).thumbnail(side, WHOLE)

    def pixels(self, size: int, box: Box = WHOLE) -> Pixels:
        return self.decoded(size, box).pixels(size, box)

    def decoded(self, size: int, box: Box) -> Decoded:
        # Decoding a large JPEG again takes longer than every forward pass together.
        last = self._decoded
        if last and (last.is_full_size or box.side(last.aspect) * last.image.height >= size):
            return last
        with opened(self._source) as image:
            self._decoded = _reduced(image, _DETAIL * size, box, self._source)
        return self._decoded

    def trim(self) -> None:
        """Forget the pixels, unless they are few enough to keep for a later crop."""
        if self._decoded and math.prod(self._decoded.image.size) > _MOST_KEPT:
            self._decoded = None


def load_pixels(source: ImageInput, size: int, box: Box = WHOLE) -> Pixels:
    return Photo(source, size, box, with_metadata=False).pixels(size, box)


def metadata_of(path: str | os.PathLike[str]) -> Metadata | None:
    """None if there is no photo to read there."""
    try:
        if is_video(path):
            from speciesid.media.video import clip_metadata

            return clip_metadata(path)
        return Photo(path).metadata
    except ImageError:
        return None


def _reduced(image: Image.Image, side: int, box: Box, source: ImageInput) -> Decoded:
    """JPEG can decode at 1/2, 1/4 or 1/8 scale. This leaves `box` at least `side` pixels."""
    full = image.size
    if image is not source:  # The caller's own image is left as it is.
        image.draft(None, fitted(full, round(side / max(1e-3, min(box.width, box.height)))))
    is_full_size = image.size == full
    return Decoded(*_upright(image), is_full_size)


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
