import json
import shutil

import numpy as np
import pytest
from PIL import Image

from speciesid import DataError, Recipe, SpeciesIdError, export, finetune, load
from speciesid.export.onnx import runner
from speciesid.media.decode import load_pixels
from speciesid.pipeline import Options
from speciesid.records import Observation
from support import COLOURS, ROOT, SAMPLE, blocks, patch, python, write_classes

TORN = patch((120, 120, 40), 1)
ALONE = """
import sys
for name in ("speciesid", "torch", "openvino", "onnx"):
    sys.modules[name] = None
"""


@pytest.mark.parametrize("stored", ["v1/tuned", "v2/tuned", "v2/frozen"])
def test_both_formats_give_the_models_own_numbers(stored, tmp_path):
    folder = ROOT / "tests/stored" / stored
    own = load(folder, device="torch-cpu")
    [expected] = own.pipeline.score([Observation(TORN)], Options(threshold=1), 1)
    for each in export(folder, tmp_path):
        scores, familiarity, features = runner(each.path)(load_pixels(TORN, 32)[None])
        assert scores[0] == pytest.approx(expected.scores, abs=0.01)
        assert familiarity[0] == pytest.approx(expected.ood_score, abs=0.01)
        assert features[0] == pytest.approx(own.embed(TORN), abs=0.01)
        assert str(ROOT).encode() not in each.path.read_bytes()
    assert (tmp_path / "labels.txt").read_text().split() == [t.label for t in own.taxa]


@pytest.mark.slow
def test_the_documented_script_needs_only_onnxruntime_numpy_and_pillow(
    birds_525, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    export("birds-525", "exported", format="onnx")
    Image.open(SAMPLE).convert("RGB").save("photo.jpg")
    code, out, err = python("-c", ALONE + dict(blocks("docs/export.md"))["python"])
    assert code == 0, err
    assert out.startswith(birds_525.predict("photo.jpg").candidates[0].name)


@pytest.mark.parametrize("backbone", ["resnet10t", "test_vit"])
@pytest.mark.slow
def test_int8_is_smaller_and_reports_its_cost(cli, photos, backbone, tmp_path):
    recipe = Recipe(name="small", backbone=backbone, pretrained=False, image_size=32)
    model = finetune(photos, tmp_path / "m", recipe=recipe, device="torch-cpu").folder
    [plain] = export(model, tmp_path / "plain", format="onnx")
    data = write_classes(tmp_path / "data", range(10, 16))
    (data / "red/broken.jpg").write_text("no")
    code, out, _ = cli(
        "export", "--model", model, "--out", tmp_path / "x", "--int8", "--data", data
    )
    assert code == 0 and out.count("in 32 bits") == 2
    assert (tmp_path / "x/model.onnx").stat().st_size < plain.megabytes * 1e6 / 1.5
    size = json.loads((tmp_path / "x/model.json").read_bytes())["size"]
    for name in ("model.onnx", "model.xml"):
        run = runner(tmp_path / "x" / name)
        best = [run(load_pixels(patch(c, 50), size)[None])[0].argmax() for c in COLOURS.values()]
        assert np.array_equal(best, [2, 1, 0])


def test_a_failed_or_unasked_export_changes_nothing(model, photos, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(SpeciesIdError, match="--data"):
        export(model, out, int8=True)
    with pytest.raises(SpeciesIdError, match="own folder"):
        export(model, model)
    shutil.copytree(photos / "red", tmp_path / "other/pink")
    with pytest.raises(DataError, match="No label"):
        export(model, out, data=tmp_path / "other")
    assert [path.name for path in tmp_path.iterdir()] == ["other"]
    assert [each.accuracy for each in export(model, out, data=photos)] == [1, 1]
    (out / "notes.txt").touch()
    with pytest.raises(SpeciesIdError, match="--overwrite"):
        export(model, out)
    export(model, out, format="onnx", overwrite=True)
    assert {p.name for p in out.iterdir()} == {
        "model.onnx",
        "model.json",
        "labels.txt",
        "notes.txt",
    }
