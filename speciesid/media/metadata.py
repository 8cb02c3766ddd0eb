"""When and where a photo was taken, as far as it says so itself, and which photo it is."""

import hashlib
import io
import os
import re
import struct
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile

from speciesid.media import jpeg

_TAG, _GPS = ExifTags.Base, ExifTags.GPS
# Not DateTime, which editors set to when they saved the file.
_TIMES = (
    (_TAG.DateTimeOriginal, _TAG.OffsetTimeOriginal),
    (_TAG.DateTimeDigitized, _TAG.OffsetTimeDigitized),
)
# Reconyx trail cameras keep it in the MakerNote: by the note's start, its offset and layout.
_RECONYX = {
    b"\x01\xf1": (0x16, "<6H", "second minute hour month day year"),
    b"RECONYXUF\0": (0x3B, "<5BH", "second minute hour day month year"),
    b"RECONYXH2\0": (0x3E, "<6H", "second minute hour day month year"),
}


class Metadata(NamedTuple):
    time: str | None = None
    """ISO 8601, with an offset only if the camera recorded one."""
    latitude: float | None = None
    longitude: float | None = None
    fingerprint: str | None = None
    photo_id: str | None = None
    more_frames: bool = False
    """Only the first of an animation or of a TIFF's pages is read."""
    camera: str | None = None


def read_metadata(image: Image.Image, source: str | bytes | None) -> Metadata:
    """Before a TIFF is loaded, which may close it. Damaged or unset values are left out."""
    time, place, more_frames = None, (None, None), False
    with suppress(Exception):
        time = _time(_part(image, ExifTags.IFD.Exif))
    with suppress(Exception):
        place = _place(_part(image, ExifTags.IFD.GPSInfo))
    with suppress(Exception):  # An MPO's other frames are previews or depth maps.
        more_frames = image.format != "MPO" and getattr(image, "is_animated", False)
    file, picture = (fingerprint(source), photo_id(image)) if source else (None, None)
    return Metadata(time, place[0], place[1], file, picture, more_frames, _camera(image))


def read_origin(image: Image.Image) -> tuple[str | None, str | None]:
    """The camera's serial number, and the time of capture."""
    with suppress(Exception):
        return _serial(image), _time(_part(image, ExifTags.IFD.Exif))
    return None, None


def _camera(image: Image.Image) -> str | None:
    with suppress(Exception):
        tags = image.getexif()
        names = [str(tags.get(tag, "")).strip("\0 ") for tag in (_TAG.Make, _TAG.Model)]
        if any(parts := [*names, _serial(image)]):
            return f"c{hashlib.sha256(ascii(parts).encode()).hexdigest()[:7]}"
    return None


def _serial(image: Image.Image) -> str | None:
    return str(_part(image, ExifTags.IFD.Exif).get(_TAG.BodySerialNumber, "")).strip("\0 ") or None


def _part(image: Image.Image, tag: int) -> dict[int, Any]:
    exif = image.getexif()
    value = exif.get(tag)
    return value if isinstance(value, dict) else exif.get_ifd(tag)


def _time(tags: dict[int, Any]) -> str | None:
    for tag, offset_tag in _TIMES:
        with suppress(KeyError, ValueError):
            year, month, day, hour, minute, second = map(int, re.findall(r"\d+", tags[tag])[:6])
            offset = re.match(r"[+-]\d\d:\d\d", tags.get(offset_tag, ""))
            local = datetime(year, month, day, hour, minute, second).isoformat()
            return local + (offset[0] if offset else "")
    note = tags.get(_TAG.MakerNote, b"")
    for start, (place, layout, order) in _RECONYX.items():
        if note.startswith(start):
            parts = zip(order.split(), struct.unpack_from(layout, note, place), strict=True)
            return datetime(**dict(parts)).isoformat()
    return None


def _place(tags: dict[int, Any]) -> Any:
    def degrees(value: int, side: int, signs: dict[str, int]) -> float:
        size = sum(float(part) / 60**place for place, part in enumerate(tags[value]))
        return round(signs[tags[side][0]] * float(size), 6)

    latitude = degrees(_GPS.GPSLatitude, _GPS.GPSLatitudeRef, {"N": 1, "S": -1})
    longitude = degrees(_GPS.GPSLongitude, _GPS.GPSLongitudeRef, {"E": 1, "W": -1})
    return (None, None) if tags.get(_GPS.GPSStatus) == "V" else placed(latitude, longitude)


def placed(latitude: float, longitude: float) -> tuple[float | None, float | None]:
    """Cameras with no fix write zeros."""
    real = (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 180
    return (latitude, longitude) if real else (None, None)


_END_BYTES = 1 << 15


def fingerprint(source: str | os.PathLike[str] | bytes) -> str:
    """A hash of the file's size and its two ends, which tells files apart without reading all."""
    with io.BytesIO(source) if isinstance(source, bytes) else io.FileIO(source) as file:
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
