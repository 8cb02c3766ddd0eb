import csv
import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from speciesid import DataError, finetune, load
from speciesid.pipeline.aggregate import aggregate
from speciesid.records import Observation
from support import COLOURS, answer_to, detection, patch, records, workbook, write_class

PUSILLUS, MACROTIS = "Rhinolophus pusillus", "Rhinolophus macrotis sensu lato"


@pytest.fixture(scope="module")
def bats(tmp_path_factory):
    """Two of the species look the same."""
    root = tmp_path_factory.mktemp("bats")
    write_class(root / "data/R. pusillus", "red", range(30))
    write_class(root / "data/R. macrotis", "red", range(30, 60))
    write_class(root / "data/R. luctus", "blue", range(30))
    return finetune(root / "data", root / "m", task="bats", recipe="tiny").folder


def test_measurements_settle_what_the_photo_cannot(cli, bats, photos):
    command = ("predict", photos / "red/0.png", "--model", bats, "--threshold", 0.9)
    command += ("--measure", "forearm_mm=38", "--measure", "frequency_khz=105")
    [record] = records(cli(*command, "--format", "jsonl")[1])
    assert (record["before"]["name"], record["name"], record["warnings"]) == (None, PUSILLUS, [])
    assert "Before" in cli(*command)[1]
    [row] = csv.DictReader(io.StringIO(cli(*command, "--format", "csv")[1]))
    assert (row["name_before"], row["name"]) == ("unknown", PUSILLUS)


def test_measurements_are_soft(bats):
    def weighed(scores, **values):
        return answer_to(load(bats), scores, 0.5, **values)

    assert weighed([0, 0.1, 0.9], forearm_mm=42).name == PUSILLUS  # Just outside its range.
    assert weighed([1e-6, 1, 1e-6], frequency_khz=105).name == MACROTIS
    far = weighed([0.1, 0.7, 0.2], frequency_khz=105_000)
    assert far.confidence == far.before.confidence and "fits no species" in far.warnings[0]
    assert "photo alone says" in weighed([0, 0.95, 0.05], frequency_khz=105).warnings[0]
    assert "together" in weighed([0.1, 0.7, 0.2], forearm_mm=70, frequency_khz=105).warnings[0]


@pytest.mark.parametrize(
    ("setting", "message"),
    [("forearm=38", "'forearm_mm'?"), ("forearm_mm=38mm", "no unit"), ("38", "NAME=VALUE")],
)
def test_bad_measurements(cli, bats, photos, setting, message):
    code, out, err = cli("predict", photos / "red", "--model", bats, "--measure", setting)
    assert (code, out) == (2, "") and message in err


def test_a_sheet_gives_measurements_and_individuals(cli, bats, photos, tmp_path):
    (sheet := tmp_path / "sheet.csv").write_text(
        "File;Forearm (mm);frequency_khz;Individual\n"
        "red\\0.png;38,5;105;A\nred/1.png;48;50;B\nred/2.PNG;;;A\nelsewhere.png;1;1;C\n"
    )
    command = ("predict", photos / "red", "--model", bats, "--measurements", sheet)
    _, out, err = cli(*command, "--format", "jsonl")
    assert [r["name"] for r in records(out)[:2]] == [
        PUSILLUS,
        MACROTIS,
    ] and "no entry for (3)" in err
    first, second, *rest = records(cli(*command, "--combine", "--format", "jsonl")[1])
    assert first["photos"] == [str(photos / f"red/{n}.png") for n in (0, 2)]
    assert (first["name"], second["name"], len(rest)) == (PUSILLUS, MACROTIS, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,forearm_mm\n0.png,38", "could be any of"),
        ("path,forearm_mm\nred/0.png,38\nred/0.png,39", "disagrees"),
        ('path,forearm_mm\nred/0.png,"1,234"', "line 2: forearm_mm must be a number"),
        ("path,forearm\nred/0.png,38", "needs values under forearm_mm"),
        ("path,forearm_mm\nother.png,38", "none of these photos"),
    ],
)
def test_a_sheet_that_could_mislead_is_refused(bats, photos, tmp_path, text, message):
    (tmp_path / "sheet.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        load(bats).predict_many(photos, measurements=tmp_path / "sheet.csv")


def test_measurements_that_cannot_be_one_animals(bats, photos, tmp_path):
    (sheet := tmp_path / "s.csv").write_text("path,forearm_mm\nred/0.png,38\nred/1.png,52")
    [p] = load(bats).predict_many(photos / "red", measurements=sheet, combine=True)
    assert p.before is None and "runs from 38 to 52" in p.warnings[0]


def test_combining_photos(model, photos):
    rows = {"a": ([0.6, 0.4, 0], 1), "b": ([0.6, 0, 0.4], 1), "c": ([0, 1, 0], 0)}
    seen = [Observation(k, scores=np.array(s), ood_score=ood) for k, (s, ood) in rows.items()]
    assert next(aggregate(seen, 0.5)).scores[0] > 0.8
    paths = [photos / "red/0.png", "absent.png", photos / "blue/0.png"]
    both, error = load(model).predict_many(paths, combine=True, threshold=0.7)
    assert (both.status, error.status) == ("unknown", "error")
    assert "disagree (blue, red)" in both.warnings[0]


def test_an_answer_for_each_megadetector_box(cli, model, tmp_path):
    frame = Image.new("RGB", (1000, 500), "white")
    frame.paste(patch(COLOURS["red"], 50, (240, 240)), (80, 30))
    frame.paste(patch(COLOURS["blue"], 50, (240, 240)), (680, 30))
    exif = Image.Exif()
    exif[0x0112] = 6  # The boxes are those of the upright photo.
    (cards := tmp_path / "card").mkdir()
    frame.rotate(90, expand=True).save(cards / "a.jpg", exif=exif)
    for name in "bcd":
        shutil.copy(cards / "a.jpg", cards / f"{name}.jpg")
    found = [
        detection(0.7, conf=0.5),
        detection(0.1),
        detection(0.4, "2"),
        detection(0.4, conf=0.1),
    ]
    results = {
        "detection_categories": {"1": "animal", "2": "person"},
        "images": [
            {"file": "D:\\survey\\card\\a.jpg", "detections": found},
            {"file": "D:\\survey\\card\\b.jpg", "detections": []},
            {"file": "D:\\survey\\card\\c.jpg", "failure": "Failure image access"},
        ],
    }
    (path := tmp_path / "md.json").write_text(json.dumps(results))
    command = ("predict", cards, "--model", model, "--boxes", path, "--format", "jsonl")
    red, blue, person, empty, failed, unlisted = records(cli(*command, "--threshold", 0)[1])
    assert (red["name"], red["box"], blue["name"]) == ("red", [0.1, 0.1, 0.2, 0.4], "blue")
    assert (person["status"], empty["status"]) == ("person", "empty")
    assert failed["box"] == unlisted["box"] == [0, 0, 1, 1]
    assert load(model).predict(frame, box=blue["box"], threshold=0).name == "blue"
    assert "several animals" in cli(*command, "--combine")[2]
    found[0]["bbox"] = [680, 30, 240, 240]
    path.write_text(json.dumps(results))
    assert "shares of the photo" in cli(*command)[2]


@pytest.mark.parametrize("heading", ["individual", "Individual ID"])
def test_individuals_are_exact(cli, model, photos, tmp_path, heading):
    ids = ["1_12", "11_2", "a1", "A1", "A 1", "1_12"]
    lines = [[f"{photos}/red/{n}.png", each, "me"] for n, each in enumerate(ids)]
    sheet = workbook(tmp_path / "s.xlsx", Bats=[["path", heading, "Observer"], *lines])
    command = ("predict", photos / "red", "--model", model, "--measurements", sheet, "--combine")
    _, out, err = cli(*command, "--format", "jsonl")
    assert len(records(out)) == 5 and "Ignored columns" in err and "Observer" in err


def test_individuals_under_an_unknown_heading_are_not_merged(bats, photos, tmp_path):
    (sheet := tmp_path / "s.csv").write_text("path,forearm_mm,Ring\nred/0.png,38,A\nred/1.png,38,B")
    with pytest.raises(DataError, match="one of Ring tells them apart"):
        load(bats).predict_many(photos / "red", measurements=sheet, combine=True)


def test_a_measurement_that_no_class_has_a_range_for(photos, tmp_path):
    model = load(finetune(photos, tmp_path, task="bats", recipe="tiny").folder)
    [warning] = model.predict(photos / "red/0.png", measurements={"forearm_mm": 40}).warnings
    assert "No class" in warning and "forearm_mm" in warning
