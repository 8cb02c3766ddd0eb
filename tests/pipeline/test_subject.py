import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from speciesid import load
from speciesid.media.box import WHOLE, Box
from speciesid.media.decode import load_pixels
from speciesid.pipeline.subject import subject_in_photo
from support import SAMPLE

SHARE = st.floats(0.1, 0.8)


@given(SHARE, SHARE, st.sampled_from([(900, 300), (600, 400), (300, 800)]), st.booleans())
def test_a_spot_in_the_networks_view_maps_back_to_the_photo(x, y, size, cropped):
    photo = np.zeros(size[::-1], np.uint8)
    row, column = round(y * size[1]), round(x * size[0])
    photo[row - 12 : row + 12, column - 12 : column + 12] = 255
    view = Box(x - 0.1, y - 0.1, 0.2, 0.3) if cropped else WHOLE
    heat = (load_pixels(photo, 128, view)[..., 0] > 200).astype(np.float32)
    box = subject_in_photo(heat, view, size[0] / size[1])
    assert (box.x + box.width / 2, box.y + box.height / 2) == pytest.approx((x, y), abs=0.02)


def test_a_crop_has_the_photos_full_resolution():
    stripes = np.tile(np.array([0, 0, 255, 255], np.uint8), (2000, 500))
    Image.fromarray(stripes).save(file := io.BytesIO(), "JPEG", quality=95)
    assert load_pixels(file.getvalue(), 64).std() < 10
    assert load_pixels(file.getvalue(), 64, Box(0.5, 0.5, 0.032, 0.032)).std() > 100


def test_a_small_bird_in_a_large_frame(birds_525):
    bird = Image.open(SAMPLE).convert("RGB")
    frame = Image.new("RGB", (3000, 2000), bird.getpixel((5, 5)))
    frame.paste(bird.resize((360, 360)), (2200, 300))
    assert load("birds-525", crop=False).predict(frame).name is None
    for p in birds_525.predict(frame), *birds_525.predict_many([np.asarray(frame)]):
        x, y, width, height = p.box
        assert p.name == "Upupa epops"
        assert x < 2380 / 3000 < x + width < x + 0.3 and y < 480 / 2000 < y + height
    assert birds_525.predict(SAMPLE).box == (0, 0, 1, 1)
