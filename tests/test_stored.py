"""Files that earlier releases wrote. They are kept as they were made, and never regenerated."""

import json
import shutil

import numpy as np
import pytest

from speciesid import ModelError, finetune, load
from support import COLOURS, ROOT, patch

V1 = ROOT / "tests/stored/v1"


@pytest.mark.parametrize("name", ["frozen", "tuned"])
def test_a_format_1_model_answers_as_it_did(name):
    model = load(V1 / name, device="torch-cpu")
    photos = [patch(c, 99) for c in [*COLOURS.values(), (120, 120, 40), (128, 128, 128)]]
    expected = json.loads((V1 / "probabilities.json").read_bytes())[name]
    assert np.allclose([scores for _, scores in model.probabilities(photos)], expected, atol=1e-3)
    assert all(p.status == "identified" for p in model.predict_many(photos))
    assert model.predict(photos[3], threshold=1).status == "unknown"
    assert model.explain(photos[0]).taxon.label == "red"


def test_a_format_1_model_says_why_it_cannot_be_extended(photos, tmp_path):
    with pytest.raises(ModelError, match="format 1"):
        finetune(photos, tmp_path, extend=V1 / "frozen")


def test_a_format_1_checkpoint_resumes(tmp_path, capsys):
    shutil.copy(V1 / "unfinished.checkpoint", tmp_path / "m.checkpoint")
    result = finetune(V1 / "photos", tmp_path / "m", recipe="tiny-tune", device="cpu")
    assert "Resuming after epoch 3" in capsys.readouterr().err
    assert result.held_out_accuracy == 1
