"""The one route from a photo to the pixels a network sees, in prediction and in training."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from speciesid.errors import ImageError
from speciesid.images.box import WHOLE, Box
from speciesid.images.colour import flatten, to_8_bit, to_srgb

ImageInput = str | os.PathLike[str] | bytes | bytearray | Image.Image | NDArray[Any]
Pixels = NDArray[np.uint8]

# Cached features are keyed by this. Raise it when a change here alters the pixels.
PIPELINE_VERSION = 1

_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "GIF")
# Usual photos (up to 3:2) fill the square. Stretching longer ones further costs more accuracy
# than padding the rest does.
_MOST_STRETCH = 1.5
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


def load_pixels(source: ImageInput, size: int, box: Box = WHOLE) -> Pixels:
    """The part `box` of the photo, upright and in sRGB, fitted into `size` x `size` x 3."""
    return decode(source, size, box)[0]


def decode(
    source: ImageInput, size: int, box: Box = WHOLE, grow: float | None = None
) -> tuple[Pixels, float]:
    """`load_pixels`, and the upright photo's width over its height. `grow` squares the box."""
    with _opened(source) as image:
        if not isinstance(source, Image.Image):
            # JPEG can decode at 1/2, 1/4 or 1/8 scale. Twice the size needed keeps the result
            # close to that of a full decode.
            needed = 2 * size / max(1e-3, min(box.width, box.height))
            image.draft(None, fitted(image.size, round(needed)))
        image, profile = _upright(image)
        aspect = image.width / image.height
        corners = (box.squared(aspect, grow) if grow else box).corners(image.size)
        shape = fitted((corners[2] - corners[0], corners[3] - corners[1]), size)
        part = to_srgb(image.resize(shape, Image.Resampling.BICUBIC, corners), profile)
    square = Image.new("RGB", (size, size), _PADDING)
    square.paste(part, ((size - part.width) // 2, (size - part.height) // 2))
    return np.array(square), aspect


def load_image(source: ImageInput) -> Image.Image:
    """A copy of the whole photo at its full size, upright, in sRGB and with no metadata."""
    with _opened(source) as image:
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


def open_file(path: str | os.PathLike[str]) -> io.BufferedReader:
    """Open a photo. Pipes and devices are refused, since reading one may never end."""
    status = Path(path).stat()
    if stat.S_ISDIR(status.st_mode):
        raise ImageError("a folder that cannot be listed, or that was given in place of a photo")
    if not stat.S_ISREG(status.st_mode):
        raise ImageError("not a regular file")
    if not status.st_size:
        raise ImageError("the file is empty")
    return Path(path).open("rb")


def reason(error: Exception) -> str:
    """Why a photo could not be read, for its error record."""
    if isinstance(error, UnidentifiedImageError):
        return f"not a readable photo (supported: {', '.join(_FORMATS)})"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


@contextmanager
def _opened(source: ImageInput) -> Iterator[Image.Image]:
    try:
        if isinstance(source, Image.Image):
            yield source
        elif isinstance(source, np.ndarray):
            yield _from_array(source)
        else:
            with _open(source) as file, Image.open(file, formats=_FORMATS) as image:
                yield image
    except ImageError:
        raise
    except Exception as error:  # Decoders raise almost any type on a damaged file.
        raise ImageError(reason(error)) from error


def _open(source: object) -> BinaryIO:
    if isinstance(source, bytes | bytearray):
        return io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        return open_file(source)
    raise ImageError(f"expected a path, bytes, PIL image or array, not {type(source).__name__}")


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise ImageError(f"expected an array of height x width [x channels], not {array.shape}")
    return Image.fromarray(to_8_bit(array))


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
