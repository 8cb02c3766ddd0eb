"""Where a JPEG's picture lies in its file."""

import io
import os
import re
from contextlib import suppress
from typing import BinaryIO

START, _SCAN, _END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_SEGMENT = re.compile(rb"\xff([^\x00\xff])(..)", re.DOTALL)


def scans(data: bytes) -> slice:
    """The compressed picture. Metadata lies before it, or after its end marker if it has one."""
    start = len(START)
    while (segment := _SEGMENT.search(data, start)) and not segment[0].startswith(_SCAN):
        start = segment.end(1) + int.from_bytes(segment[2])
    end = data.find(_END, start)
    return slice(start, end if end > 0 else None)


def with_end_marker(file: BinaryIO, most_pixels: int) -> BinaryIO:
    """Some cameras leave it out. Pillow cannot tell such a JPEG from one that was cut short."""
    file.seek(-len(_END), os.SEEK_END)
    ends_well = file.read() == _END
    file.seek(0)
    if ends_well:
        return file
    if scans(data := file.read()).stop is None:
        import simplejpeg

        with suppress(ValueError):
            height, width, space, _ = simplejpeg.decode_jpeg_header(whole := data + _END)
            if height * width <= most_pixels:
                simplejpeg.decode_jpeg(whole, "CMYK" if "K" in space else "GRAY", strict=True)
                data = whole
    return io.BytesIO(data)
