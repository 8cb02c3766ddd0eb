"""Data as it is published: layouts, headings, boxes, and what was taken together."""

import json

import numpy as np
import pytest
from PIL import Image

from speciesid import DataError, evaluate, finetune, load
from speciesid.data.audit import audit
from speciesid.data.dataset import read_dataset
from speciesid.evaluation.plots import confusion_figure
from support import COLOURS, detector_file, patch, tagged, write_class, write_classes

LEFT, RIGHT = (0, 0, 0.5, 1), (0.5, 0, 0.5, 1)


@pytest.fixture
def pairs(tmp_path):
    """Frames of 80 by 40 pixels, red on the left and blue on the right."""
    (tmp_path / "images").mkdir()
    for number in range(6):
        halves = [patch(COLOURS[colour], number, (40, 40)) for colour in ("red", "blue")]
        Image.fromarray(np.hstack(halves)).save(tmp_path / f"images/{number}.png")
    return [f"images/{number}.png" for number in range(6)]


@pytest.mark.parametrize(
    ("header", "left", "right"),
    [
        ("box_x,box_y,box_width,box_height", "0,0,0.5,1", "0.5,0,0.5,1"),
        ("width,height,xmin,ymin,xmax,ymax", "80,40,0,0,40,40", "80,40,40,0,85,40"),
        ("bbox", '"[0, 0, 40, 40]"', "40 0 40 40"),
    ],
)
def test_headings_and_boxes_of_a_table(pairs, tmp_path, header, left, right):
    text = f"File Path,Species,{header}\n{pairs[0]},a,{left}\n{pairs[0]},b,{right}\n"
    (tmp_path / "list.csv").write_text(text)
    samples = read_dataset(tmp_path / "list.csv", tmp_path)
    assert [(s.label, s.box) for s in samples] == [("a", LEFT), ("b", RIGHT)]


def test_coco_boxes_are_learnt_and_scored(pairs, tmp_path):
    coco = {
        "images": [{"id": i, "file_name": f"{i}.png"} for i in range(6)],
        "categories": [{"id": 1, "name": "047.Red_Half"}, {"id": 2, "name": "blue"}],
        "annotations": [
            {"image_id": i, "category_id": c, "bbox": [40 * (c - 1), 0, 40, 40]}
            for i in range(6)
            for c in (1, 2)
        ],
    }
    (file := tmp_path / "instances.json").write_text(json.dumps(coco))
    result = finetune(file, tmp_path / "m", recipe="tiny")
    assert (result.images, result.held_out_accuracy) == (12, 1)
    assert load(result.folder).taxa[0].name == "Red Half"
    score = evaluate(result.folder, file)
    assert (score.accuracy, score.training_images) == (1, 12)
    file.write_text(json.dumps({"images": []}))
    with pytest.raises(DataError, match="not a data set in COCO"):
        evaluate(result.folder, file)


def test_a_detector_s_boxes_are_scored(pairs, model, tmp_path):
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(f"{p},blue\n" for p in pairs))
    found = [
        {"category": "1", "conf": 0.9, "bbox": RIGHT},
        {"category": "2", "conf": 1, "bbox": LEFT},
    ]
    boxes = detector_file(tmp_path / "md.json", dict.fromkeys(pairs, found))
    score = evaluate(model, tmp_path / "list.csv", boxes=boxes, plots=tmp_path, plot_format="svg")
    assert (score.images, score.accuracy, score.training_images) == (6, 1, 0)
    assert "<svg" in (tmp_path / "confusion.svg").read_text()


def test_the_confusion_picture_has_no_empty_rows(model, tmp_path):
    write_class(tmp_path / "red", "blue", range(3))
    [axes] = confusion_figure(evaluate(model, tmp_path)).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["red"]


def test_cub_and_camtrap_dp(real_data, birds, tmp_path):
    cub = read_dataset(real_data / "cub", tmp_path)
    assert [sum(s.split == x for s in cub) for x in ("train", "test")] == [120, 180]
    assert all(s.box for s in cub) and birds.find(cub[0].label)
    frames = read_dataset(real_data / "traps/camtrap-dp", tmp_path)
    assert {(s.label, s.taxon.rank) for s in frames} == {("Ardea", "genus")}
    assert len({s.path for s in frames if s.box}) == 10


@pytest.mark.parametrize(
    ("way", "folder", "time"),
    [
        ("cameras", "cam{group}", "2026:05:01 06:0{photo}:00"),
        ("days", "", "2026:05:0{group} 0{photo}:00:00"),
        ("bursts", "", "2026:05:01 0{group}:00:0{photo}"),
    ],
)
def test_photos_taken_together_are_held_out_together(tmp_path, way, folder, time):
    for label in ("red", "blue"):
        for group, photo in np.ndindex(4, 3):
            values = {"group": group + 1, "photo": photo}
            (place := tmp_path / label / folder.format(**values)).mkdir(parents=True, exist_ok=True)
            image = patch(COLOURS[label], 3 * group + photo)
            image.save(place / f"{group}-{photo}.jpg", exif=tagged(time.format(**values)))
    data = audit(read_dataset(tmp_path, tmp_path))
    own = [photo.source.name[0] for photo in data.photos.values()]
    assert way in data.describe("") and len(set(zip(own, data.groups, strict=True))) == 4
    assert 0 < data.validation(0.1).sum() == 6


def test_a_folder_called_other_is_declined(tmp_path):
    write_class(write_classes(tmp_path / "data") / "Other", (220, 220, 40), range(6))
    model = load(finetune(tmp_path / "data", tmp_path / "m", recipe="tiny").folder)
    p = model.predict(patch((220, 220, 40), 99))
    assert (p.status, p.reason_code) == ("unknown", "declined") and "among 3" in p.notes[0]


def test_a_fixed_camera_is_told_by_its_scene(real_data, tmp_path):
    data = audit(read_dataset(real_data / "traps/fixed", tmp_path))
    assert "fixed camera" in data.describe("") and len(set(data.groups)) <= 3 * len(data.classes)
