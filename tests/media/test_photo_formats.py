import io
import os
import struct
import sys
import zlib
from dataclasses import replace

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from speciesid import load
from speciesid.errors import ImageError
from speciesid.media.box import Box
from speciesid.media.decode import Photo, load_pixels
from support import SAMPLE, python, tagged

PHOTO = Image.open(SAMPLE).convert("RGB").resize((320, 240))
TAKEN = "2026-05-17T06:30:09+05:30"


def encoded(format, image=PHOTO, **options):
    file = io.BytesIO()
    if format == "HEIC":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        image.save(file, format, **options)
    return file.getvalue()


def tiff_directory(offset, entries):
    """Entries are (tag, type, values). Longer values follow the directory."""
    table, rest, end = b"", b"", offset + 6 + 12 * len(entries)
    for tag, kind, values in entries:
        data = values if kind in (1, 2) else struct.pack(f"<{len(values)}{'HI'[kind - 3]}", *values)
        place = data.ljust(4, b"\0") if len(data) <= 4 else struct.pack("<I", end + len(rest))
        table += struct.pack("<HHI", tag, kind, len(values)) + place
        rest += data if len(data) > 4 else b""
    return (struct.pack("<H", len(entries)) + table + bytes(4) + rest).ljust(500, b"\0")


def dng(preview, orientation):
    """A black sensor image, with a JPEG preview that has no tags of its own."""
    jpeg, sensor = encoded("JPEG", preview, quality=95), bytes(2 * 320 * 240)
    size = [(256, 4, [320]), (257, 4, [240])]
    first = [(254, 4, [1]), *size, (258, 3, [8, 8, 8]), (259, 3, [7]), (262, 3, [6])]
    first += [(271, 2, b"Maker\0"), (272, 2, b"Model\0"), (273, 4, [1508]), (274, 3, [orientation])]
    first += [(277, 3, [3]), (279, 4, [len(jpeg)]), (330, 4, [508]), (34665, 4, [1008])]
    first += [(50706, 1, bytes([1, 4, 0, 0]))]
    raw = [(254, 4, [0]), *size, (258, 3, [16]), (259, 3, [1]), (262, 3, [32803])]
    raw += [(273, 4, [1508 + len(jpeg)]), (277, 3, [1]), (279, 4, [len(sensor)])]
    raw += [(33421, 3, [2, 2]), (33422, 1, bytes([0, 1, 1, 2]))]
    exif = [(36867, 2, b"2026:05:17 06:30:09\0"), (36881, 2, b"+05:30\0")]
    parts = map(tiff_directory, (8, 508, 1008), (first, raw, exif))
    return b"II*\0\x08\0\0\0" + b"".join(parts) + jpeg + sensor


def close_to(pixels, image):
    return np.abs(pixels - load_pixels(image, 64).astype(int)).mean() < 3


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIC"])
def test_each_format_is_upright_and_dated(format):
    exif = tagged(place=(-12.5, 130.75))
    exif[0x0112] = 6
    result = Photo(encoded(format, exif=exif.tobytes()), 64)
    assert close_to(result.pixels(64), PHOTO.rotate(-90, expand=True))
    assert result.metadata[:3] == (TAKEN, -12.5, 130.75)


@pytest.mark.parametrize(("orientation", "angle"), [(1, 0), (3, 180), (6, -90), (8, 90)])
def test_raw_by_its_preview(tmp_path, orientation, angle):
    (path := tmp_path / "a.DNG").write_bytes(dng(PHOTO, orientation))
    result = Photo(path, 64)
    assert close_to(result.pixels(64), PHOTO.rotate(angle, expand=True))
    assert result.metadata.time == TAKEN
    for size in (300, 3000):
        path.write_bytes(dng(PHOTO, 1)[:size])
        with pytest.raises(ImageError):
            load_pixels(path, 64)


def test_the_time_of_a_raw_file_that_is_not_a_tiff(tmp_path):
    (path := tmp_path / "a.dng").write_bytes(dng(PHOTO, 1).replace(b"II*\0", b"IIRO", 1))
    assert Photo(path, 64).metadata.time == TAKEN[:19]


@pytest.mark.parametrize(("name", "module"), [("a.heic", "pillow_heif"), ("a.nef", "rawpy")])
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module):
    (tmp_path / name).write_bytes(encoded("HEIC"))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImageError, match=f"extra: pip install {module[:5]}"):
        load_pixels(tmp_path / name, 64)


FILES = [encoded(format) for format in ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIC", "BMP")]
FILES.append(encoded("JPEG", progressive=True))


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(range(len(FILES))), st.floats(0.05, 0.97))
def test_a_truncated_file_is_an_error(number, kept):
    with pytest.raises(ImageError):
        load_pixels(FILES[number][: int(kept * len(FILES[number]))], 64)


@pytest.mark.parametrize("padding", [b"\0", b"\xff"])
def test_a_jpeg_whose_end_was_never_written(padding):
    with pytest.raises(ImageError, match="truncated"):
        load_pixels(FILES[0][: len(FILES[0]) // 2].ljust(len(FILES[0]), padding), 64)


@pytest.mark.parametrize(
    "text", ["0000:00:00 00:00:00", "    :  :     :  :  ", "2026:13:45 10:00:00"]
)
def test_a_date_is_never_invented(text):
    exif = tagged(text, place=(0, 0))
    exif[0x0132] = "2026:01:01 00:00:00"
    assert Photo(encoded("JPEG", exif=exif), 64).metadata[:3] == (None, None, None)


def test_200_megapixels():
    large = encoded("JPEG", Image.new("L", (16320, 12240), 200))
    assert (load_pixels(large, 64, Box(0.4, 0.4, 0.1, 0.1))[32] == 200).all()


CAPPED = """
import resource, sys
from speciesid.media.decode import load_pixels
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 150_000_000,) * 2)
for path in sys.argv[1:]:
    try:
        load_pixels(path, 64)
    except Exception as error:
        print(error)
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux")  # noqa: PTH110
def test_past_the_limit_nothing_is_decoded(tmp_path):
    for side in (16_000, 60_000):
        header = b"IHDR" + struct.pack(">II", side, side) + FILES[1][24:29]
        png = FILES[1][:12] + header + struct.pack(">I", zlib.crc32(header)) + FILES[1][33:]
        (tmp_path / f"{side}.png").write_bytes(png)
        jpeg = FILES[0].replace(struct.pack(">HH", 240, 320), struct.pack(">HH", side, side), 1)
        (tmp_path / f"{side}.jpg").write_bytes(jpeg)
    out = python("-c", CAPPED, *tmp_path.iterdir())[1]
    assert out.splitlines() == ["larger than the limit of 250 megapixels"] * 4


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_that_lacks_only_its_end_marker_is_whole(model, options):
    whole = encoded("JPEG", **options)
    cut, full = (replace(load(model).predict(x), fingerprint=None) for x in (whole[:-2], whole))
    assert cut == full
    assert "truncated" in load(model).predict(whole[:-40]).error


@pytest.mark.parametrize(
    ("start", "place", "time"),
    [
        (b"\x01\xf1\x03\0", 22, struct.pack("<6H", 9, 30, 6, 5, 17, 2026)),
        (b"RECONYXUF\0", 59, struct.pack("<5BH", 9, 30, 6, 17, 5, 2026)),
        (b"RECONYXH2\0", 62, struct.pack("<6H", 9, 30, 6, 17, 5, 2026)),
    ],
)
def test_the_time_in_a_reconyx_maker_note(model, start, place, time):
    (exif := Image.Exif())[0x8769] = {0x927C: start.ljust(place, b"\0") + time + bytes(20)}
    assert load(model).predict(encoded("JPEG", exif=exif)).captured_at == TAKEN[:19]


@pytest.mark.parametrize("format", ["GIF", "TIFF", "WEBP", "PNG"])
def test_unread_frames_get_a_warning(model, format):
    several = encoded(format, save_all=True, append_images=[PHOTO.rotate(9)])
    assert "only the first" in load(model).predict(several).warnings[0]
    assert not load(model).predict(encoded(format)).warnings


@pytest.mark.parametrize(("orientation", "angle"), [(6, -90), (8, 90)])
def test_a_raw_preview_that_is_upright_already(model, tmp_path, orientation, angle):
    upright = PHOTO.rotate(angle, expand=True)
    (path := tmp_path / "a.dng").write_bytes(dng(upright, orientation))
    assert load(model).explain(path).overlay.size == upright.size
