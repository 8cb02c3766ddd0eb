"""People, vehicles and empty frames are not each other, and boxes reach only their own photos."""

import json
import shutil

import pytest

from speciesid import DataError, convert, finetune, load, survey
from speciesid.formats import read_results
from speciesid.records import animal_ids
from support import COLOURS, detection, detector_file, patch, rows, tagged, write_class

FRAMES = {
    "both.jpg": [detection(0.1), detection(0.5, "2", 0.8), detection(0.7, "3", 0.05)],
    "car.jpg": [detection(0.1, "3")],
    "faint.jpg": [detection(0.1, conf=0.1)],
    "none.jpg": [],
    "person.jpg": [detection(0.2, "2", 0.97)],
}


@pytest.fixture
def card(tmp_path):
    (folder := tmp_path / "card").mkdir()
    for seed, name in enumerate(FRAMES):
        patch(COLOURS["red"], seed).save(folder / name, exif=tagged())
    detector_file(folder / "md.json", FRAMES)
    return folder


def images(path):
    results = json.loads(path.read_bytes())
    return {image["file"]: image["detections"] for image in results["images"]}, results


def unclassified(frames):
    return {
        f: [{k: d[k] for k in ("category", "conf", "bbox")} for d in ds] for f, ds in frames.items()
    }


@pytest.mark.parametrize("through", ["r.csv", "r.jsonl"])
def test_every_detection_is_kept(model, card, tmp_path, through):
    summary = survey(model, card, results := tmp_path / through, boxes=card / "md.json")
    statuses = [p.status for p in read_results(results)]
    assert statuses[1:] == ["person", "vehicle", "empty", "empty", "person"]
    assert summary.not_wildlife == {"person": 2, "vehicle": 1, "empty": 2}
    convert(results, out := tmp_path / "out.json", format="megadetector", root=card)
    found, whole = images(out)
    found["both.jpg"].sort(key=lambda each: -each["conf"])
    assert unclassified(found) == FRAMES and whole["detection_categories"]["2"] == "person"


def test_combined_and_unreadable_photos_keep_their_detections(model, card, tmp_path):
    frames = FRAMES | {"none.jpg": [detection(0.3, conf=0.6)]}
    (card / "car.jpg").write_text("no photo")
    boxes = detector_file(card / "md.json", frames)
    survey(
        model, card, out := tmp_path / "o.json", format="megadetector", boxes=boxes, combine=True
    )
    found, _ = images(out)
    found["both.jpg"].sort(key=lambda each: -each["conf"])
    assert unclassified(found) == frames and "classifications" in found["none.jpg"][0]


def test_verdicts_reach_the_detections(model, card, tmp_path):
    survey(model, card, results := tmp_path / "r.jsonl", boxes=card / "md.json")
    animal, _, _, _, missed, _ = (animal_ids(p)[0] for p in read_results(results))
    lines = [
        "id,verdict,name,rank",
        f"{animal},Discarded,,",
        f"{missed},corrected,Lynx rufus,species",
    ]
    (sheet := tmp_path / "c.csv").write_text("\n".join(lines))
    convert(
        results, out := tmp_path / "o.json", format="megadetector", root=card, corrections=sheet
    )
    found, whole = images(out)
    assert sorted(each["category"] for each in found["both.jpg"]) == ["2", "3"]
    [[number, _]] = found["none.jpg"][0]["classifications"]
    assert whole["classification_category_descriptions"][number].endswith(";lynx;rufus;lynx rufus")
    convert(results, out := tmp_path / "o.csv", format="darwin-core", corrections=sheet)
    [row] = rows(out)
    assert row["scientificName"] == "Lynx rufus" and row["eventDate"].startswith("2026-05-17")


@pytest.mark.parametrize(
    ("info", "status"),
    [
        ({"detector": "md_v4.1.0.pb"}, "empty"),
        ({"detector": "md_v5a.0.0.pt"}, "vehicle"),
        (
            {"detector": "md_v4.1.0.pb", "detector_metadata": {"typical_detection_threshold": 0.4}},
            "vehicle",
        ),
    ],
)
def test_the_threshold_is_the_detectors(model, card, info, status):
    boxes = detector_file(card / "md.json", {"car.jpg": [detection(0.1, "3", 0.5)]}, info=info)
    [p] = load(model).predict_many(card / "car.jpg", boxes=boxes)
    assert p.status == status


def test_classes_that_are_not_wildlife(tmp_path):
    colours = {"Empty": "red", "us": "green", "lynx": "blue", "leaf": (220, 220, 40)}
    for label, colour in colours.items():
        write_class(tmp_path / "data" / label, colour, range(6))
    (table := tmp_path / "taxa.csv").write_text(
        "label,scientific_name,rank,family,order,class,kingdom\nus,Homo sapiens\nleaf,,none\n"
        "lynx,Lynx rufus,,Felidae,Carnivora,Mammalia,Animalia\n"
    )
    model = load(finetune(tmp_path / "data", tmp_path / "m", recipe="tiny", taxa=table).folder)
    photos = [tmp_path / "data" / label / "0.png" for label in colours]
    assert [p.status for p in model.predict_many(photos)][:3] == ["empty", "person", "identified"]
    wholes = []
    for number, order in enumerate([photos, photos[::-1]]):
        out = tmp_path / f"{number}.json"
        survey(model, order, out, format="megadetector", root=tmp_path / "data")
        found, whole = images(out)
        wholes.append(whole["classification_categories"])
    kinds = [
        [whole["detection_categories"][d["category"]] for d in found[f"{c}/0.png"]] for c in colours
    ]
    assert kinds == [[], ["person"], ["animal"], ["other"]] and wholes[0] == wholes[1]
    descriptions = whole["classification_category_descriptions"].values()
    assert all(text.count(";") == 6 for text in descriptions)
    assert any(";mammalia;carnivora;felidae;lynx;rufus;" in text for text in descriptions)
    survey(model, photos, out := tmp_path / "dwc.csv", format="darwin-core")
    [row] = rows(out)
    assert [row[term] for term in ("kingdom", "class", "genus")] == ["Animalia", "Mammalia", "Lynx"]


@pytest.fixture
def sites(photos, tmp_path):
    for site in ("siteA", "siteB"):
        for folder in ("", "DCIM/100RECNX", "cam"):
            (tmp_path / site / folder).mkdir(parents=True, exist_ok=True)
            shutil.copy(photos / "red/0.png", tmp_path / site / folder / "1.png")
    (tmp_path / "results").mkdir()
    return tmp_path


@pytest.mark.parametrize("kind", ["boxes", "measurements"])
@pytest.mark.parametrize("start", ["D:/survey/siteA/", "/mnt/gone/siteA/", ""])
@pytest.mark.parametrize("end", ["1.png", "DCIM/100RECNX/1.png", "cam/1.png"])
def test_one_cards_file_is_not_applied_to_another(model, sites, kind, start, end):
    if kind == "boxes":
        file = detector_file(sites / "results/md-siteA.json", {start + end: []})
    else:
        (file := sites / "results/siteA.csv").write_text(f"path,individual\n{start}{end},7")
    assert len(list(load(model).predict_many(sites / "siteA" / end, **{kind: file}))) == 1
    with pytest.raises(DataError, match=r"about other photos|could be in"):
        load(model).predict_many(sites / "siteB" / end, **{kind: file})


def test_a_file_beside_its_photos_is_about_no_others(model, sites):
    file = detector_file(sites / "siteA/md.json", {"1.png": [], "cam/1.png": []})
    (sites / "siteA/cam/1.png").unlink()
    with pytest.raises(DataError, match="none of these photos"):
        load(model).predict_many(sites / "siteB/cam", boxes=file)
    renamed = detector_file(sites / "siteB/md.json", {"D:/old name/1.png": []})
    assert next(load(model).predict_many(sites / "siteB/1.png", boxes=renamed)).status == "empty"


def test_a_camera_that_is_filed_under_two_years(cli, model, tmp_path):
    for year in 2023, 2024:
        write_class(tmp_path / f"{year}/cam1", "red", [0])
    (tmp_path / "md").mkdir()
    boxes = detector_file(tmp_path / "md/a.json", {"0.png": []})
    code, _, err = cli("predict", tmp_path / "2024/cam1", "--model", model, "--boxes", boxes)
    assert code == 2 and "2023" in err
    boxes = boxes.rename(tmp_path / "md/2024.json")
    assert "empty" in cli("predict", tmp_path / "2024/cam1", "--model", model, "--boxes", boxes)[1]


@pytest.mark.parametrize("start", ["D:/old/camA", "E:"])
def test_a_file_above_the_cameras_own_folders(cli, model, tmp_path, start):
    for site in "siteA", "siteB":
        write_class(tmp_path / site / "DCIM/100RECNX", "red", range(2))
    images = {f"{start}/DCIM/100RECNX/{number}.png": [] for number in range(2)}
    boxes = detector_file(tmp_path / "siteA/md.json", images)
    assert "2 empty" in cli("predict", boxes.parent, "--model", model, "--boxes", boxes)[2]
