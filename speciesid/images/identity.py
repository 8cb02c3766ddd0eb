"""Telling files apart, and telling photos apart whatever their names and metadata."""

import hashlib
import os

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from speciesid.images import jpeg

_END_BYTES = 1 << 15


def fingerprint(path: str | os.PathLike[str]) -> str:
    """A hash of the file's size and its two ends, which tells files apart without reading all."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        start, size = file.read(_END_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(len(start), size - _END_BYTES))
        return f"f{hashlib.sha256(size.to_bytes(8) + start + file.read()).hexdigest()[:15]}"


def photo_id(image: Image.Image) -> str:
    """A hash of a JPEG's compressed picture, or of another format's pixels."""
    if isinstance(image, JpegImageFile) and image.fp:
        image.fp.seek(0)
        data = image.fp.read()
        digest = hashlib.sha256(memoryview(data)[jpeg.scans(data)])
    else:
        digest = hashlib.sha256(image.tobytes())
    return f"p{digest.hexdigest()[:23]}"
