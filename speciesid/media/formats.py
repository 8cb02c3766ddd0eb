"""Opening a photo in any supported format, or saying why it cannot be."""

import io
import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from speciesid.errors import ImageError
from speciesid.files import URL_REFUSAL, is_url
from speciesid.media import jpeg
from speciesid.media.colour import to_8_bit
from speciesid.media.find import RAW_SUFFIXES

ImageInput = str | os.PathLike[str] | bytes | bytearray | Image.Image | NDArray[Any]

MOST_PIXELS = 250_000_000
# Pillow has one guard for the whole process, and it stops short of today's cameras.
if Image.MAX_IMAGE_PIXELS:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)
# Photos above this size are decoded one at a time, since each may take a gigabyte.
_LARGE = 60_000_000
_one_large = threading.RLock()

_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "GIF")
_HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")
_TAKEN = ExifTags.Base.DateTimeOriginal
# LibRaw's code for how the camera was held, as an EXIF orientation.
_RAW_TURNS = {3: 3, 5: 8, 6: 6}


class RawBytes(bytes):
    """A camera RAW file, which only its name tells from a TIFF."""


def _is_raw(name: object) -> bool:
    return isinstance(name, str | os.PathLike) and Path(name).suffix.lower() in RAW_SUFFIXES


def named_bytes(contents: bytes, name: object) -> bytes:
    return (RawBytes if _is_raw(name) else bytes)(contents)


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def detached(given: Any) -> ImageInput:
    """A copy that outlasts `given`, which the caller may reuse or close."""
    try:
        if is_tensor(given):
            tensor = given.detach().cpu()
            tensor = tensor[0] if tensor.ndim == 4 and len(tensor) == 1 else tensor
            tensor = tensor.permute(1, 2, 0) if tensor.ndim == 3 and len(tensor) <= 4 else tensor
            given = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        if isinstance(given, Image.Image | np.ndarray | bytearray):
            return given.copy()
        if isinstance(given, io.TextIOBase):
            raise ImageError('a file that is open as text: open it with "rb"')
        if hasattr(given, "read"):
            if not (contents := given.read()) and given.seekable():  # It was just read or saved.
                given.seek(0)
                contents = given.read()
            return named_bytes(contents, getattr(given, "name", None))
    except Exception as error:
        raise ImageError(reason(error)) from error
    source: ImageInput = given
    return source


@contextmanager
def opened(source: ImageInput) -> Iterator[Image.Image]:
    """The photo, not yet decoded. Whatever goes wrong with it raises ImageError."""
    try:
        if isinstance(source, Image.Image):
            yield source
        elif isinstance(source, np.ndarray):
            yield _from_array(source)
        else:
            raw = isinstance(source, RawBytes) or _is_raw(source)
            with _open(source) as file, _preview(file) if raw else _picture(file) as image:
                if (pixels := image.width * image.height) > MOST_PIXELS:
                    raise Image.DecompressionBombError
                with _one_large if pixels > _LARGE else nullcontext():
                    yield image
    except ImageError:
        raise
    except Exception as error:  # Decoders raise almost any type on a damaged file.
        raise ImageError(reason(error)) from error


def open_file(path: str | os.PathLike[str]) -> io.BufferedReader:
    """Open a photo. Pipes and devices are refused, since reading one may never end."""
    if is_url(path):
        raise ImageError(URL_REFUSAL)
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
        return f"not a readable photo (supported: {', '.join(_FORMATS)}, HEIC, camera RAW)"
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"larger than the limit of {MOST_PIXELS // 10**6} megapixels"
    return getattr(error, "strerror", None) or str(error).strip() or type(error).__name__


def _open(source: object) -> BinaryIO:
    if isinstance(source, bytes | bytearray):
        return io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        return open_file(source)
    raise ImageError(
        f"expected a path, bytes, open file, image, array or tensor, not {type(source).__name__}"
    )


def _from_array(array: NDArray[Any]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)):
        raise ImageError(f"expected an array of height x width [x channels], not {array.shape}")
    return Image.fromarray(to_8_bit(array))


def _picture(file: BinaryIO) -> Image.Image:
    start = file.read(40)
    file.seek(0)
    if start.startswith(jpeg.START):
        file = jpeg.with_end_marker(file, MOST_PIXELS)
    if not start[4:].startswith(_HEIC_BRANDS) or b"avif" in start:
        return Image.open(file, formats=_FORMATS)
    # Not through Pillow's registry, which other threads may be reading.
    image: Image.Image = extra("pillow_heif", "HEIC", "heic").HeifImageFile(file)
    return image


def _preview(file: BinaryIO) -> Image.Image:
    """The picture that the camera embedded, tagged with the RAW file's orientation and EXIF."""
    rawpy = extra("rawpy", "camera RAW", "raw")
    try:
        with rawpy.imread(file) as raw:
            preview = raw.extract_thumb()
            turn, taken = _RAW_TURNS.get(raw.sizes.flip, 1), raw.other.timestamp
            landscape = raw.sizes.width > raw.sizes.height
    except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError) as error:
        raise ImageError("a RAW file with no preview that can be read") from error
    except rawpy.LibRawError as error:
        raise ImageError("a RAW file that is damaged, or from an unsupported camera") from error
    if isinstance(preview.data, bytes):
        image: Image.Image = Image.open(io.BytesIO(preview.data), formats=["JPEG"])
    else:
        image = _from_array(preview.data)
    exif = image.getexif()
    try:  # Most RAW files are TIFFs, with tags that the preview lacks.
        file.seek(0)
        (own := Image.Exif()).load_from_fp(file)
        for part in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo):
            exif[part] = dict(own.get_ifd(part))
    except Exception:
        # LibRaw reads the time from the others. It gives the start of 1970 for none.
        if not exif.get_ifd(ExifTags.IFD.Exif).get(_TAKEN) and taken.year > 1970:
            exif[ExifTags.IFD.Exif] = {_TAKEN: f"{taken:%Y:%m:%d %H:%M:%S}"}
    # A preview that is not shaped like the sensor is upright already, whatever its own tag says.
    exif[ExifTags.Base.Orientation] = turn if (image.width > image.height) == landscape else 1
    return image


def extra(module: str, kind: str, name: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        package = module.replace("_", "-")
        raise ImageError(f"{kind} needs the '{name}' extra: pip install {package}") from error
