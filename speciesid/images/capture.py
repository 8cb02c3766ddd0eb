"""Which photo a file holds, and when and where it was taken, as far as it says so itself."""

import hashlib
import os
import re
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from PIL import ExifTags, Image

_END_BYTES = 1 << 15
_TAG, _GPS = ExifTags.Base, ExifTags.GPS
# Not DateTime, which editors set to when they saved the file.
_TIMES = (
    (_TAG.DateTimeOriginal, _TAG.OffsetTimeOriginal),
    (_TAG.DateTimeDigitized, _TAG.OffsetTimeDigitized),
)


class Capture(NamedTuple):
    time: str | None = None
    """ISO 8601, with an offset only if the camera recorded one."""
    latitude: float | None = None
    longitude: float | None = None
    fingerprint: str | None = None


def read_capture(image: Image.Image) -> Capture:
    """Damaged or unset values are left out."""
    time, place = None, (None, None)
    with suppress(Exception):
        time = _time(_part(image, ExifTags.IFD.Exif))
    with suppress(Exception):
        place = _place(_part(image, ExifTags.IFD.GPSInfo))
    return Capture(time, *place)


def fingerprint(path: str | os.PathLike[str]) -> str:
    """A hash of the file's size and its two ends, which tells photos apart without reading all."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123
        start, size = file.read(_END_BYTES), file.seek(0, os.SEEK_END)
        file.seek(max(len(start), size - _END_BYTES))
        return f"f{hashlib.sha256(size.to_bytes(8) + start + file.read()).hexdigest()[:15]}"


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
    return None


def _place(tags: dict[int, Any]) -> Any:
    def degrees(value: int, side: int, signs: dict[str, int]) -> float:
        size = sum(float(part) / 60**place for place, part in enumerate(tags[value]))
        return round(signs[tags[side][0]] * float(size), 6)

    latitude = degrees(_GPS.GPSLatitude, _GPS.GPSLatitudeRef, {"N": 1, "S": -1})
    longitude = degrees(_GPS.GPSLongitude, _GPS.GPSLongitudeRef, {"E": 1, "W": -1})
    # Cameras with no fix write zeros, or mark the position void.
    fixed = (latitude or longitude) and tags.get(_GPS.GPSStatus) != "V"
    real = fixed and abs(latitude) <= 90 and abs(longitude) <= 180
    return (latitude, longitude) if real else (None, None)
