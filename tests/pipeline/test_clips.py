import weakref
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from speciesid import load, review, survey
from speciesid.formats import read_results
from speciesid.media import video
from support import COLOURS, patch, write_clip


def pictures(*colours):
    return [patch(COLOURS[colour], seed % 6, (96, 64)) for seed, colour in enumerate(colours)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.MOV", "mpeg4"), ("a.avi", "mjpeg")]
)
def test_a_clip_is_an_event_with_a_record_for_each_species(model, name, codec):
    write_clip(name, pictures(*["red"] * 5, *["blue"] * 4), codec=codec)
    red, blue = load(model).predict_many(".")
    assert (red.name, blue.name, red.event_id) == ("red", "blue", blue.event_id)
    assert red.frame_seconds < 5 <= blue.frame_seconds and red.captured_at is None
    assert len(list(video.stills(name, 2))) == 18
    for seconds, image in video.stills(name, 0.4):
        assert np.array_equal(image, video.still_at(name, seconds))
    assert [p.name for p in load(model).predict_many(name, video_rate=0.1)] == ["red"]
    assert load(model).predict(name, top_k=1).candidates[0].name == "red"


def test_time_and_place_come_from_the_container(model):
    tags = {"creation_time": "2026-05-17T06:30:00Z", "location": "+47.1000-008.5000/"}
    write_clip("a.mp4", pictures("red", "red", "red"), tags=tags)
    p = load(model).predict("a.mp4")
    assert (p.event_start, p.event_end, p.latitude) == (
        "2026-05-17T06:30:00",
        "2026-05-17T06:30:02",
        None,
    )
    assert load(model).predict("a.mp4", coordinates=True).longitude == -8.5


def test_real_cameras(real_data, model):
    avi, mov, mp4 = load(model).predict_many(real_data / "video", coordinates=True, threshold=0)
    assert [p.event_start for p in (avi, mov, mp4)] == [
        "2020-08-28",
        "2019-07-24T11:25:40+03:00",
        "2017-02-22T08:20:28+00:00",
    ]
    assert (mov.latitude, mp4.longitude) == (32.0929, -0.0806)
    assert video.still_at(mov.path, 0).size == (320, 568)


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mjpeg")])
def test_a_damaged_clip_is_one_error(model, name, codec):
    options = {"movflags": "faststart"} if codec == "libx264" else {}
    whole = Path(
        write_clip(name, pictures(*["red"] * 30), codec=codec, options=options)
    ).read_bytes()
    Path("other.mp4").write_bytes(whole)
    playlist = b"ffconcat version 1.0\nfile other.mp4\n"
    for contents in (whole[: len(whole) * 3 // 4], whole[:100], b"", playlist):
        Path(name).write_bytes(contents)
        assert [p.status for p in load(model).predict_many([name, "other.mp4"])] == [
            "error",
            "identified",
        ]


def test_frames_do_not_pile_up(model, monkeypatch):
    write_clip("a.mp4", pictures("red"), each=1000)
    alive, most, upright = weakref.WeakValueDictionary(), [0], video._upright

    def counting(*args):
        alive[len(most)] = image = upright(*args)
        most.append(len(alive))
        return image

    monkeypatch.setattr(video, "_upright", counting)
    [_] = load(model).predict_many("a.mp4", video_rate=10)
    assert len(most) > 1000 and max(most) < 200


def test_surveys_resume_and_review_shows_the_best_frame(model, messages):
    Path("card").mkdir()
    write_clip("card/a.mp4", pictures(*["red"] * 3, *["blue"] * 3))
    survey(model, "card", "r.csv")
    Path("card/a.mp4").rename("card/b.mp4")
    survey(model, "card", "r.csv")
    assert "1 already done" in messages()
    assert {p.path for p in read_results(Path("r.csv"))} == {"card/b.mp4"}
    frames = review("r.csv").parent.glob("thumbnails/*-frame.jpg")
    assert {int(np.mean(Image.open(each), (0, 1)).argmax()) for each in frames} == {0, 2}


def test_without_the_extra_a_folder_s_clips_are_skipped(model, monkeypatch, messages):
    write_clip("a.mp4", pictures("red"))
    monkeypatch.setattr("speciesid.media.find.find_spec", lambda name: None)
    assert not list(load(model).predict_many(".")) and "pip install av" in messages()
