"""Frames and metadata of video clips, through PyAV."""

import hashlib
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, NamedTuple

from PIL import Image

from speciesid.errors import ImageError
from speciesid.media.formats import MOST_PIXELS, extra, open_file, reason
from speciesid.media.metadata import Metadata, fingerprint, placed

# FFmpeg goes by a file's contents, and a playlist would have it open other files and addresses.
_CONTAINERS = {"format_whitelist": "mov,mp4,avi", "protocol_whitelist": "none"}
_DAMAGED = "a clip that is damaged or cut short"
_CLOSE = 0.001
# ISO 6709, in degrees.
_PLACE = re.compile(r"([-+]\d{1,2}(?:\.\d*)?)([-+]\d{1,3}(?:\.\d*)?)(?![\d.])")


class Still(NamedTuple):
    seconds: float
    """From the clip's start."""
    image: Image.Image


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[Any, Any]]:
    av = extra("av", "video", "video")
    try:
        with (
            open_file(path) as file,
            av.open(file, container_options=_CONTAINERS) as clip,
        ):
            if not (stream := clip.streams.best("video")) or not stream.codec_context:
                raise ImageError("a file with no video that can be decoded")
            stream.codec_context.options = {"max_pixels": str(MOST_PIXELS)}
            yield clip, stream
    except av.FFmpegError as error:
        raise ImageError(f"{_DAMAGED}, or not MP4, MOV or AVI") from error
    except (OSError, ValueError) as error:
        raise ImageError(reason(error)) from error


def stills(path: str | os.PathLike[str], rate: float) -> Iterator[Still]:
    """About `rate` a second, from the first frame on."""
    with _opened(path) as (clip, stream):
        decoder, due, reached, count = stream.codec_context, 0.0, 0.0, 0
        if stream.average_rate and 4 * rate <= stream.average_rate:
            decoder.skip_frame = "NONREF"  # No other frame needs these, and a neighbour will do.
        for packet in clip.demux(stream):
            if packet.is_corrupt:
                raise ImageError(_DAMAGED)
            if packet.dts is not None:
                reached = max(reached, _seconds(packet.dts + (packet.duration or 0), stream))
                if decoder.codec.intra_only and reached < due:
                    continue
            for frame in packet.decode():
                if (seconds := _seconds(frame.pts or 0, stream)) >= due - _CLOSE:
                    due, count = (math.floor((seconds + _CLOSE) * rate) + 1) / rate, count + 1
                    yield Still(round(seconds, 3), _upright(frame, stream))
        # FFmpeg ends a truncated file quietly, and shortens an AVI's duration to fit.
        length = stream.frames if clip.format.name == "avi" else stream.duration or 0
        if not count or reached < 0.98 * length * stream.time_base - 0.5:
            raise ImageError(_DAMAGED)


def still_at(path: str | os.PathLike[str], seconds: float) -> Image.Image:
    with _opened(path) as (clip, stream):
        # A second early, since seeking goes by decoding times, which differ from those shown.
        if seconds > 1:
            clip.seek(
                (stream.start_time or 0) + int((seconds - 1) / stream.time_base), stream=stream
            )
        for frame in clip.decode(stream):
            if _seconds(frame.pts or 0, stream) >= seconds - _CLOSE:
                return _upright(frame, stream)
    raise ImageError(_DAMAGED)


def _seconds(ticks: int, stream: Any) -> float:
    return float((ticks - (stream.start_time or 0)) * stream.time_base)


def _upright(frame: Any, stream: Any) -> Image.Image:
    width = round(frame.width * min(4, stream.sample_aspect_ratio or 1))
    image = Image.fromarray(frame.to_ndarray(width=width, height=frame.height, format="rgb24"))
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


def clip_metadata(path: str | os.PathLike[str]) -> Metadata:
    with _opened(path) as (clip, _):
        tags, own = dict(clip.metadata), fingerprint(path)
    place = _PLACE.match(tags.get("com.apple.quicktime.location.ISO6709", tags.get("location", "")))
    latitude, longitude = placed(*map(float, place.groups())) if place else (None, None)
    identity = f"p{hashlib.sha256(own.encode()).hexdigest()[:23]}"
    return Metadata(_start(tags), latitude, longitude, own, identity)


def _start(tags: dict[str, str]) -> str | None:
    """`creation_time` is meant to be UTC. Phones keep to that, and cameras write their clock."""
    is_phone = any(name.startswith(("com.apple.", "com.android.")) for name in tags)
    for name in ("com.apple.quicktime.creationdate", "creation_time", "date"):
        with suppress(KeyError, ValueError):
            time = datetime.fromisoformat(text := tags[name].strip()).replace(microsecond=0)
            if name == "creation_time" and not is_phone:
                time = time.replace(tzinfo=None)
            if time.year > 1970:
                return (time if ":" in text else time.date()).isoformat()
    return None
