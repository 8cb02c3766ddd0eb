from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speciesid import Box, Candidate, Prediction, SpeciesIdError, convert, load, survey
from speciesid.formats import read_results
from speciesid.pipeline.events import as_events
from speciesid.records import animal_ids
from support import COLOURS, detection, detector_file, patch, rows, write_burst


def frame(second, name, x=0.0, folder="cam", **chances):
    candidates = tuple(
        Candidate(label=n, name=n, scientific_name=n, common_name=None, current_name=None,
                  rank="species", probability=chance)
        for n, chance in chances.items()
    )  # fmt: skip
    is_family = name == "Paridae"
    return Prediction(
        path=f"{folder}/{second}.jpg",
        captured_at=f"2026-05-17T06:{second // 60:02}:{second % 60:02}",
        status="identified" if name else "unknown",
        name=name,
        rank="family" if is_family else name and "species",
        family=name and "Paridae",
        reason_code="rolled_up" if is_family else None if name else "unsure",
        confidence=chances.get(name, 0.95) if name else None,
        candidates=candidates,
        box=Box(x, 0, 0.1, 0.1),
    )


def summary(*records, gap=30):
    return [(p.name, p.individual_count, len(p.seen_in)) for p in as_events(records, gap)]


def test_slips_doubt_and_higher_ranks_join_the_species():
    burst = [frame(n, "great", great=0.9, blue=0.05) for n in range(3)]
    burst += [frame(3, "blue", blue=0.8, great=0.15), frame(4, "Paridae", coal=0.4, marsh=0.3)]
    burst += [frame(5, None, crow=0.1, rook=0.1)]
    [p] = as_events(burst, 30)
    assert (p.name, p.event_start[-2:], p.event_end[-2:], len(p.frames)) == ("great", "00", "05", 6)
    assert 0.5 < p.confidence < 0.9 and "say blue" in p.warnings[0]


def test_a_second_species_keeps_its_record():
    great = [frame(n, "great", great=0.9, blue=0.05) for n in range(5)]
    blue = [frame(n, "blue", blue=0.9, great=0.05) for n in range(5, 8)]
    assert summary(*great, *blue) == [("great", 1, 5), ("blue", 1, 3)]
    assert summary(*great, frame(9, "fox", fox=0.9)) == [("great", 1, 5), ("fox", 1, 1)]
    beside = frame(0, "blue", 0.5, blue=0.8, great=0.1), frame(1, "great", 0.5, great=0.9)
    assert summary(*great, *beside) == [("great", 2, 5), ("blue", 1, 1)]


def test_one_sure_frame_does_not_outvote_the_rest():
    doubts = [frame(n, None, blue=0.6, great=0.3) for n in range(9)]
    assert summary(*doubts, frame(9, "great", great=0.8, blue=0.1)) == [(None, 1, 10)]


def test_a_lucky_frame_or_a_twig_claims_nothing():
    burst = [frame(n, "Paridae", great=0.6, blue=0.3) for n in range(9)]
    twig = replace(frame(0, None, 0.5, great=0.1), reason_code="unfamiliar")
    assert summary(*burst, twig, frame(9, "great", great=0.8, blue=0.1)) == [("Paridae", 1, 10)]


def test_a_correction_holds_for_frames_that_looked_the_same():
    burst = [frame(n, "great", great=0.9) for n in range(4)]
    burst[1] = replace(burst[1], name="coal", verdict="corrected", confidence=None)
    assert summary(*burst) == [("coal", 1, 4)]
    burst[2] = replace(burst[2], verdict="confirmed")
    assert summary(*burst) == [("great", 1, 3), ("coal", 1, 1)]


def test_cameras_gaps_and_missing_times_part_events():
    def count(*places):
        return len(summary(*(frame(n, "a", folder=folder, a=1.0) for n, folder in places)))

    assert count((0, "x"), (30, "x"), (60, "x"), (91, "x")) == 2
    assert count((0, "x/100RECNX"), (1, "x/101RECNX")) == 1
    assert count((0, "x"), (1, "y"), (2, "101NORTH"), (3, "102SOUTH")) == 4
    undated = [Prediction(path=f"{n}.jpg", status="empty") for n in range(3)]
    assert len(summary(*undated)) == 3


@given(st.lists(st.tuples(st.integers(0, 200), st.permutations("abc"), st.booleans()), max_size=20))
def test_every_frame_is_in_one_event_and_no_name_is_made_up(frames):
    records = [
        frame(second, names[0] if is_sure else None, **dict(zip(names, (0.8, 0.1), strict=False)))
        for second, names, is_sure in frames
    ]
    found = list(as_events(records, 20))
    assert {path for p in found for path in p.seen_in} == {p.path for p in records}
    assert len({(p.event_id, p.name) for p in found}) == len(found)
    assert len({(p.event_id, f.path) for p in found for f in p.frames}) == len(
        {p.path for p in records}
    )
    assert {(p.path, p.name) for p in found if p.name} <= {(p.path, p.name) for p in records}
    assert list(as_events(found, 20)) == found


@pytest.fixture
def card(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_burst(Path("cam"), {0: "red", 1: "red", 2: "red", 600: "blue", 601: "blue"})


def test_predict_convert_and_python_agree(cli, model, card):
    assert cli("predict", "cam", "--model", model, "--events", 60, "-o", "direct.csv")[0] == 0
    survey(model, "cam", "frames.csv")
    convert("frames.csv", "later.csv", events=60)
    found = list(load(model).predict_many("cam", events=60))
    assert [(p.name, len(p.frames)) for p in found] == [("red", 3), ("blue", 2)]
    assert rows("direct.csv") == rows("later.csv") and "latitude" not in rows("later.csv")[0]
    assert [p.frames for p in read_results(Path("direct.csv"))] == [p.frames for p in found]
    write_burst(Path("cam"), {3: "red"}, start=5)
    assert (
        "5 already done"
        in cli("predict", "cam", "--model", model, "--events", 60, "-o", "direct.csv")[2]
    )
    assert len(next(read_results(Path("direct.csv"))).frames) == 4
    with pytest.raises(SpeciesIdError, match="without --events"):
        convert("direct.csv", "md.json", format="megadetector")


def test_darwin_core_has_an_occurrence_an_event_with_its_verdicts(model, card):
    boxes = {str(path): [detection(0.1)] for path in card} | {"cam/02.jpg": []}
    boxes["cam/01.jpg"] += [detection(0.5), detection(0.7, "2")]
    survey(model, "cam", "r.csv", boxes=detector_file(Path("md.json"), boxes), threshold=0)
    names = {"red": "Alcedo atthis", "blue": "Upupa epops"}
    lines = [
        f"{animal_ids(p)[0]},corrected,{names[p.name]}"
        for p in read_results(Path("r.csv"))
        if p.name
    ]
    Path("c.csv").write_text("\n".join(["id,verdict,name", *lines[:-1]]))
    convert("r.csv", "o.csv", format="darwin-core", corrections="c.csv", events=60)
    first, second = rows("o.csv")
    assert (first["scientificName"], first["individualCount"]) == ("Alcedo atthis", "2")
    assert first["eventDate"] == "2026-05-17T06:30:00+05:30/2026-05-17T06:30:02+05:30"
    assert second["eventID"] != first["eventID"]


def test_a_frame_with_no_time_is_alone(model, card, messages):
    patch(COLOURS["red"], 3).save("cam/01b.png")
    assert len(list(load(model).predict_many("cam", events=60))) == 3
    assert "no capture time" in messages()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["birds", "birds-525"])
def test_a_heron_s_burst_is_one_record(real_data, task):
    [p] = load(task).predict_many(real_data / "traps/camtrap-dp/media", events=60)
    assert (p.family, p.individual_count, len(p.seen_in)) == ("Ardeidae", 1, 10)
