import io
import re

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from speciesid import DataError, evaluate, finetune, load, survey, to_dataframe
from support import ROOT, python, rows


def test_features_of_one_photo_or_many(model, photos):
    own, paths = load(model), sorted(photos.glob("*/[01].png"))
    rows = own.embed(paths)
    assert rows.shape == (6, 64) and np.allclose(np.linalg.norm(rows, axis=1), 1, atol=0.01)
    arrays = np.stack([Image.open(path) for path in paths])
    for same in (paths[2], str(paths[2]), paths[2].read_bytes(), arrays[2]):
        assert own.embed(same) == pytest.approx(rows[2], abs=0.01)
    assert np.array_equal(own.embed(arrays), rows) and np.array_equal(own.embed(iter(paths)), rows)
    assert np.argsort(-rows @ rows.T)[:, 1].tolist() == [1, 0, 3, 2, 5, 4]
    assert own.embed([]).shape == (0, 64)
    with pytest.raises(DataError, match=r"Cannot read .*gone\.png"):
        own.embed([paths[0], photos / "gone.png"])


def test_open_files_and_tensors(model, photos):
    own, path = load(model), photos / "red/0.png"
    tensor = torch.from_numpy(np.array(Image.open(path))).permute(2, 0, 1)
    with path.open("rb") as file:
        given = [file, io.BytesIO(path.read_bytes()), tensor, tensor / 255, tensor[None]]
        found = [own.predict(each) for each in given]
    assert [p.candidates for p in found] == [own.predict(path).candidates] * 5
    assert found[0].path == str(path)
    assert [p.name for p in own.predict_many(torch.stack([tensor, tensor.flip(0)]))] == [
        "red",
        "blue",
    ]
    with path.open() as text:
        assert '"rb"' in own.predict(text).error
    assert own.predict(torch.randn(3, 32, 32)).status == "error"  # Normalised, so not a photo.


def test_a_url_is_refused(cli, model):
    url = "https://example.invalid/a.jpg"
    assert "URL" in load(model).predict(url).error
    for command in ("predict", url, "--model", model), ("evaluate", url, "--model", model):
        code, _, err = cli(*command)
        assert code and f"{url} " in err and "a URL" in err


def test_a_prediction_reads_well(model, photos):
    found = load(model).predict(photos / "red/0.png")
    assert re.fullmatch(r"<Prediction 0\.png: red, unranked, \d+\.\d%>", repr(found))


@pytest.mark.parametrize("stored", ["v1/tuned", "v2/tuned", "v2/frozen"])
def test_the_torch_module_gives_the_same_top_class(stored, photos):
    own, paths = load(ROOT / "tests/stored" / stored), sorted(photos.glob("*/*.png"))
    module, transform = own.to_torch()
    tops = module(torch.stack(list(map(transform, paths)))).argmax(dim=1)
    expected = [p.candidates[0].label for p in own.predict_many(paths)]
    assert [own.taxa[top].label for top in tops] == expected and len(set(expected)) > 1


def test_dataframes_in_and_out(model, photos, tmp_path):
    paths = sorted(photos.glob("*/*.png"))
    given = pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})
    assert finetune(given, tmp_path / "m", recipe="tiny").images == 18
    assert evaluate(model, given).accuracy == 1
    frame = to_dataframe(load(model).predict_many(given))
    assert list(frame["name"]) == list(given["label"]) and frame["probability_1"].dtype == float
    survey(model, given, out := tmp_path / "r.csv")
    assert list(frame) == list(rows(out)[0])
    pd.testing.assert_frame_equal(to_dataframe(out), frame)
    sheet = given.rename(columns={"label": "individual"})
    found = load(model).predict_many(paths, measurements=sheet, combine=True)
    assert [len(p.photos) for p in found] == [6, 6, 6]
    assert to_dataframe([]).empty
    survey(model, given, out, species_list=["red", "blue"], overwrite=True)
    assert list(to_dataframe(out)["name_before"]) == list(given["label"])
    with pytest.raises(DataError, match="no path"):
        load(model).embed(pd.DataFrame({"path": [paths[0], None]}))


def test_the_library_is_silent_unless_asked(model, photos):
    load(model).predict(photos / "red/0.png")  # Compiling would only take time.
    script = "import speciesid, sys; "
    script += (
        "list(speciesid.load(sys.argv[1]).predict_many(sys.argv[2], species_list=['red', 'Dodo']))"
    )
    assert python("-c", script, model, photos) == (0, "", "")
    asking = f"import logging; logging.basicConfig(level='INFO'); {script}"
    err = python("-c", asking, model, photos)[2]
    assert "INFO:speciesid:The species list" in err and "WARNING:speciesid:Names that" in err


def test_training_prints_nothing(photos, tmp_path, capfd):
    finetune(photos, tmp_path, recipe="tiny-tune")
    assert capfd.readouterr() == ("", "")
