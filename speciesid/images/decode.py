"""The one route from a photo to the pixels a network sees, in prediction and in training."""

import io
import os
import stat
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from speciesid.errors import ImageError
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


def load_pixels(source: ImageInput, size: int) -> Pixels:
    """The whole photo, upright and in sRGB, fitted into `size` x `size` x 3."""
    try:
        if isinstance(source, Image.Image):
            return _pixels(source, size)
        if isinstance(source, np.ndarray):
            return _pixels(_from_array(source), size)
        with _open(source) as file, Image.open(file, formats=_FORMATS) as image:
            # JPEG can decode at 1/2, 1/4 or 1/8 scale. Twice the size needed keeps the result
            # close to that of a full decode.
            image.draft(None, _fitted(image, 2 * size))
            return _pixels(image, size)
    except ImageError:
        raise
    except Exception as error:  # Decoders raise almost any type on a damaged file.
        raise ImageError(reason(error)) from error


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


def _fitted(image: Image.Image, side: int) -> tuple[int, int]:
    """The long side becomes `side`, and the short side is stretched towards it."""
    scale = _MOST_STRETCH * side / max(image.size)
    width, height = (min(side, max(1, round(length * scale))) for length in image.size)
    return width, height


def _pixels(image: Image.Image, size: int) -> Pixels:
    image.load()  # Before the tag is read: loading a TIFF turns it upright and drops the tag.
    profile = image.info.get("icc_profile")
    turn = _UPRIGHT.get(_orientation(image))
    image = flatten(image)
    if image.mode == "CMYK":  # Inks do not average as light does, so this cannot wait.
        image, profile = to_srgb(image, profile), None
    if turn is not None:
        image = image.transpose(turn)
    image = to_srgb(image.resize(_fitted(image, size), Image.Resampling.BICUBIC), profile)
    square = Image.new("RGB", (size, size), _PADDING)
    square.paste(image, ((size - image.width) // 2, (size - image.height) // 2))
    return np.array(square)


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, TypeError, ValueError):  # Damaged metadata leaves the pixels usable.
        return 1
