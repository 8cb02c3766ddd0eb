"""Files that earlier releases wrote. They are kept as they were made, and never regenerated."""

import json
import os
import shutil

import numpy as np
import pytest

from speciesid import ModelError, convert, finetune, load
from support import COLOURS, ROOT, SAMPLE, patch, records, rows

V1, V2 = ROOT / "tests/stored/v1", ROOT / "tests/stored/v2"
V3 = ROOT / "tests/stored/v3"
BOXES, JOURNAL_2 = ROOT / "tests/stored/boxes", ROOT / "tests/stored/journal2"


@pytest.mark.parametrize("name", ["frozen", "tuned"])
@pytest.mark.parametrize("stored", [V1, V2], ids=["format 1", "format 2"])
def test_a_model_answers_as_it_did(stored, name):
    model = load(stored / name, device="torch-cpu")
    photos = [patch(c, 99) for c in [*COLOURS.values(), (120, 120, 40), (128, 128, 128)]]
    expected = json.loads((stored / "probabilities.json").read_bytes())[name]
    assert np.allclose([scores for _, scores in model.probabilities(photos)], expected, atol=1e-3)
    assert stored == V2 or all(p.status == "identified" for p in model.predict_many(photos))
    assert model.predict(photos[3], threshold=1).status == "unknown"
    assert model.explain(photos[0]).taxon.label == "red"


@pytest.mark.parametrize("name", ["frozen", pytest.param("names", marks=pytest.mark.slow)])
def test_a_format_3_model_answers_as_it_did(name):
    model = load(V3 / name, device="torch-cpu")
    photos = [patch(c, 99) for c in [*COLOURS.values(), (120, 120, 40)]] + [SAMPLE]
    expected = json.loads((V3 / "answers.json").read_bytes())[name]
    assert np.allclose([s for _, s in model.probabilities(photos)], expected["scores"], atol=2e-3)
    assert [p.name for p in model.predict_many(photos)] == expected["names"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The stored photos, with the times that they had, in another place than they were."""
    shutil.copytree(V1 / "photos", tmp_path / "photos")
    for photo in tmp_path.rglob("*.png"):
        os.utime(photo, ns=(10**18, 10**18))
    monkeypatch.chdir(shutil.copytree(BOXES, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.mark.parametrize("touched", [False, True])
@pytest.mark.parametrize("stored", [V2, JOURNAL_2], ids=["format 1", "format 2"])
def test_a_journal_is_taken_up(cli, project, monkeypatch, stored, touched):
    for name in ("results.jsonl", "results.jsonl.journal"):
        shutil.copy(stored / name, project)
    for photo in project.rglob("*.png") if touched else ():
        photo.touch()
    monkeypatch.chdir("photos")
    err = cli("predict", "red", "blue", "--model", V2 / "frozen", "-o", "../results.jsonl")[2]
    now, then = (records((folder / "results.jsonl").read_text()) for folder in (project, stored))
    assert "6 already done" in err and len(now) == 12
    assert all(new.items() >= old.items() for new, old in zip(now, then, strict=False))


def test_results_and_verdicts_from_before_people_had_a_status(cli, project):
    def judged():
        convert("boxes.csv", "out.csv", corrections="corrections.csv", overwrite=True)
        return [(row["status"], row["name"], row["verdict"]) for row in rows("out.csv")]

    before = judged()
    assert [name for _, name, _ in before] == ["", "blue", "blue", "red", "red", "red"]
    command = ("predict", "photos/red", "--model", V2 / "frozen", "--boxes", "md.json")
    assert cli(*command, "--top-k", 1, "-o", "boxes.csv")[0] == 0
    assert judged() == [*before[:2], ("person", "", ""), *before[2:]]


def test_corrections_in_format_2(project):
    convert("boxes.csv", "out.csv", corrections=V2.with_name("corrections2.csv"))
    found = [(row["name"], row["verdict"]) for row in rows("out.csv") if row["verdict"]]
    assert sorted(found) == [
        ("", "discarded"),
        ("Alcedo atthis", "corrected"),
        ("red", "confirmed"),
    ]


def test_a_format_1_model_says_why_it_cannot_be_extended(photos, tmp_path):
    with pytest.raises(ModelError, match="format 1"):
        finetune(photos, tmp_path, extend=V1 / "frozen")


def test_a_format_1_checkpoint_resumes(tmp_path, messages):
    shutil.copy(V1 / "unfinished.checkpoint", tmp_path / "m.checkpoint")
    result = finetune(V1 / "photos", tmp_path / "m", recipe="tiny-tune", device="cpu")
    assert "Resuming after epoch 3" in messages()
    assert result.held_out_accuracy == 1
