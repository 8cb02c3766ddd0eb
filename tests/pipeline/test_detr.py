import pytest
from PIL import Image

from speciesid import Box, Detection, Detector, load
from speciesid.plugin.registry import registry


def test_a_detector_that_may_miss_leaves_the_frame_to_the_model(model, photos):
    found = [Detection("person", 0.9, Box(0, 0, 0.2, 0.2))]
    detector = Detector(name="shy", build=lambda _: lambda photo: found, may_miss=True)
    with registry().detectors.including(detector):
        for expected in (["identified", "person"], ["identified"]):
            records = load(model).predict_many(photos / "red/0.png", detector="shy")
            assert [p.status for p in records] == expected
            found.clear()


@pytest.mark.slow
def test_detect_names_each_bird_and_never_says_empty(birds_525, real_data):
    labels = "HOOPOES", "PUFFIN", "BARN OWL"
    scene = Image.new("RGB", (900, 400), (120, 140, 100))
    for place, label in enumerate(labels):
        scene.paste(
            Image.open(min((real_data / "birds525/test" / label).iterdir())), (30 + 300 * place, 90)
        )
    # The hoopoe's tail may get a faint box of its own, but no name.
    named = (p for p in birds_525.predict_many([scene], detect=True) if p.name)
    found = sorted(named, key=lambda p: p.box.x)
    assert [p.candidates[0].label for p in found] == list(labels)
    assert all(p.detector == "detr" and 0.2 < p.box.y < 0.5 for p in found)
    blank = [Image.new("RGB", (600, 200), "grey")]
    assert list(birds_525.predict_many(blank, detect=True)) == list(birds_525.predict_many(blank))
