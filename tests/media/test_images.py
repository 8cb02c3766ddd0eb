import io
import os
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from speciesid.errors import ImageError
from speciesid.media.decode import load_pixels
from speciesid.media.find import find_photos
from support import SAMPLE

RGB = Image.open(SAMPLE).convert("RGB").resize((90, 64))
GREY = RGB.convert("L")
GREY16 = Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)
PALETTE = RGB.quantize(64)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def assert_every_route_gives(expected, data, tmp_path):
    path = tmp_path / "photo"
    path.write_bytes(data)
    for source in (path, str(path), data, Image.open(io.BytesIO(data))):
        np.testing.assert_array_equal(load_pixels(source, 48), load_pixels(expected, 48))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "JPEG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(format, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(RGB, format, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert upright.shape[:2] == ((64, 90) if orientation < 5 else (90, 64))
    assert_every_route_gives(upright, data, tmp_path)


@pytest.mark.parametrize(
    ("image", "format", "expected"),
    [
        (GREY, "PNG", GREY),
        (GREY.convert("LA"), "PNG", GREY),
        (GREY16, "PNG", GREY),
        (GREY16, "TIFF", GREY),
        (Image.fromarray(np.asarray(GREY16).astype(">u2")), "TIFF", GREY),
        (Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF", GREY),
        (RGB.convert("CMYK"), "TIFF", RGB.convert("CMYK")),
        (RGB.convert("RGBA"), "PNG", RGB),
        (PALETTE, "PNG", PALETTE),
        (PALETTE, "GIF", PALETTE),
        (GREY.convert("1"), "PNG", GREY.convert("1")),
    ],
)
def test_pixel_formats(image, format, expected, tmp_path):
    assert_every_route_gives(np.asarray(expected.convert("RGB")), encoded(image, format), tmp_path)


def test_what_is_transparent_is_white(tmp_path):
    shown = np.array(RGB)
    shown[:, :30] = 255
    hidden = np.array(RGB.convert("RGBA"))
    hidden[:, :30] = (0, 255, 0, 0)
    assert_every_route_gives(shown, encoded(Image.fromarray(hidden)), tmp_path)
    np.testing.assert_array_equal(load_pixels(hidden, 48), load_pixels(shown, 48))
    assert (load_pixels(encoded(Image.new("P", (9, 9)), transparency=0), 48) == 255).all()


def test_colour_profiles_are_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    # A profile whose red and blue primaries have changed places.
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    stored = Image.fromarray(np.asarray(RGB)[..., ::-1])
    difference = load_pixels(encoded(stored, icc_profile=swapped), 48) - load_pixels(RGB, 48) * 1.0
    assert np.abs(difference).max() <= 2
    damaged = load_pixels(encoded(RGB, icc_profile=b"junk"), 48)
    np.testing.assert_array_equal(damaged, load_pixels(RGB, 48))


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
def test_reduced_jpeg_decoding_stays_close_to_a_full_decode(mode):
    large = RGB.resize((1800, 1280))
    reduced = load_pixels(encoded(large.convert(mode), "JPEG", quality=95), 64)
    assert np.abs(reduced - load_pixels(large, 64).astype(int)).mean() < 1.5


def test_array_types():
    pixels = np.asarray(RGB)
    for same in (pixels / 255, pixels * 1.0, pixels.astype(int), pixels.astype(np.uint16) * 257):
        np.testing.assert_array_equal(load_pixels(same, 48), load_pixels(RGB, 48))


@given(st.integers(40, 400), st.integers(40, 400), st.booleans(), st.booleans())
def test_resizing_keeps_every_corner(width, height, right, bottom):
    photo = np.zeros((height, width, 3), np.uint8)
    photo[: height // 8, : width // 8] = (0, 255, 0)
    pixels = load_pixels(photo[:: -1 if bottom else 1, :: -1 if right else 1], 128)
    assert pixels.shape == (128, 128, 3)
    assert pixels[..., 1].max() > 200


def huge_bmp():
    data = bytearray(encoded(RGB, "BMP"))
    data[18:26] = struct.pack("<ii", 50_000, 50_000)
    return bytes(data)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"", "not a readable photo"),
        (encoded(RGB, "JPEG")[:-300], "truncated"),
        (huge_bmp(), "limit of 250"),
        ("absent.jpg", "No such file"),
        (np.zeros((3, 40, 40)), "height x width"),
        (np.full((9, 9, 3), -1.0), "not pixels"),
        (7, "not int"),
    ],
    ids=range(7),
)
def test_bad_input_names_its_cause(source, message):
    with pytest.raises(ImageError, match=message):
        load_pixels(source, 48)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["JPEG", "PNG", "TIFF", "WEBP"]), st.integers(0, 400), st.binary(max_size=4))
def test_damaged_files_raise_nothing_else(format, position, junk):
    data = encoded(RGB, format)
    try:
        pixels = load_pixels(data[:position] + junk + data[position + 1 :], 48)
    except ImageError as error:
        assert str(error)
    else:
        assert pixels.shape == (48, 48, 3)


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_finding_photos(tmp_path, messages):
    (tmp_path / "b").mkdir()
    for name in ("c.JPG", "b/a.png", "._c.JPG", "notes.txt", "x.mov"):
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.jpg")
    assert find_photos([tmp_path]) == [str(tmp_path / n) for n in ("b/a.png", "c.JPG", "pipe.jpg")]
    assert "1 .mov" in messages()
    with pytest.raises(ImageError, match="not a regular file"):
        load_pixels(tmp_path / "pipe.jpg", 48)
