"""Files that earlier releases wrote. They are kept as they were made, and never regenerated."""

import json
import os
import shutil

import numpy as np
import pytest

from speciesid import ModelError, finetune, load, survey
from speciesid.surveys import resume
from support import COLOURS, ROOT, patch, records

V1, V2 = ROOT / "tests/stored/v1", ROOT / "tests/stored/v2"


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


def test_a_format_1_journal_is_taken_up(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(V1 / "photos", tmp_path / "photos"))
    for photo in tmp_path.rglob("*.png"):
        os.utime(photo, ns=(10**18, 10**18))
    for name in ("results.jsonl", "results.jsonl.journal"):
        shutil.copy(V2 / name, tmp_path)
    # The journal knows photos by their absolute paths, and was written as if they lay in /photos.
    monkeypatch.setattr(resume, "abspath", "/photos/{}".format)
    survey(V2 / "frozen", ["red", "blue"], tmp_path / "results.jsonl")
    assert "6 already done" in capsys.readouterr().err
    rows = records((tmp_path / "results.jsonl").read_text())
    assert rows[:6] == records((V2 / "results.jsonl").read_text()) and len(rows) == 12


def test_a_format_1_model_says_why_it_cannot_be_extended(photos, tmp_path):
    with pytest.raises(ModelError, match="format 1"):
        finetune(photos, tmp_path, extend=V1 / "frozen")


def test_a_format_1_checkpoint_resumes(tmp_path, capsys):
    shutil.copy(V1 / "unfinished.checkpoint", tmp_path / "m.checkpoint")
    result = finetune(V1 / "photos", tmp_path / "m", recipe="tiny-tune", device="cpu")
    assert "Resuming after epoch 3" in capsys.readouterr().err
    assert result.held_out_accuracy == 1
