import json
import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from speciesid import DataError, Recipe, evaluate, finetune, load
from speciesid.data.splits import assign_folds
from speciesid.models.vectors import unit
from speciesid.training.calibration import calibrate, fit_head
from support import COLOURS, patch, write_class, write_classes


def test_classes_match_across_splits_by_name(cli, tmp_path):
    data = tmp_path / "data"
    for folder, colour, seeds in (
        ("train/Écaille rouge", "red", range(5)),
        ("train/blue tit", "blue", range(5)),
        ("Val/BLUE_TIT", "blue", range(5, 7)),
        ("test/a stranger", "green", range(2)),
        (unicodedata.normalize("NFD", "test/écaille  ROUGE"), "red", range(10, 13)),
        ("test/Blue Tit", "blue", range(10, 13)),
    ):
        write_class(data / folder, colour, seeds)
    code, out, err = cli("finetune", data, "--out", tmp_path / "m", "--task", "colours")
    assert code == 0 and "from scratch" in err
    assert "2 classes from 12 photos" in out and "top-1 100.0%" in out and "a stranger" in out
    assert [taxon.label for taxon in load(tmp_path / "m").taxa] == ["blue tit", "Écaille rouge"]
    for name in ("README.md", "config.json"):
        assert str(tmp_path) not in (tmp_path / "m" / name).read_text("utf-8")


def test_test_photos_never_shape_the_model(photos, model, tmp_path):
    shutil.copytree(photos, tmp_path / "data/train")
    write_class(tmp_path / "data/test/red", "blue", range(20, 24))
    shutil.copy(tmp_path / "data/test/red/20.png", tmp_path / "data/train/red")
    result = finetune(tmp_path / "data", tmp_path / "m", recipe="tiny")
    assert (result.images, result.test.accuracy) == (18, 0)
    weights = [(folder / "model.safetensors").read_bytes() for folder in (model, result.folder)]
    assert weights[0] == weights[1]


def test_features_are_cached_by_content(model, photos, tmp_path, messages):
    data = shutil.copytree(photos, tmp_path / "moved")
    (data / "red/0.png").rename(data / "red/renamed.png")
    patch(COLOURS["red"], 777).save(data / "red/1.png")
    finetune(data, tmp_path / "m", recipe="tiny")
    assert "tiny at 32 px: 17 cached, 1 to compute" in messages()


def test_training_sees_photos_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    for seed in range(8):
        top = np.vstack([patch((230, 230, 230), seed), patch((30, 30, 30), seed)])
        for label, pixels in ("top", top), ("bottom", top[::-1]):
            (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
            upside_down = Image.fromarray(pixels).rotate(180)
            upside_down.save(tmp_path / "data" / label / f"{seed}.png", exif=exif)
    finetune(tmp_path / "data", tmp_path / "m", recipe="tiny")
    assert load(tmp_path / "m").predict(top).name == "top"


def test_unreadable_photos_are_named_and_left_out(cli, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    (data / "red/bad.jpg").write_text("no photo")
    code, out, err = cli("finetune", data, "--out", tmp_path / "m", "--recipe", "tiny")
    assert code == 1 and "from 18 photos" in out and "bad.jpg: not a readable photo" in err


def test_one_group_a_class_still_gives_a_model(photos, tmp_path):
    rows = [f"{path},{path.parent.name},{path.parent.name}" for path in photos.glob("*/*.png")]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,group", *rows]))
    result = finetune(tmp_path / "list.csv", tmp_path / "m", recipe="tiny")
    assert result.held_out_accuracy is None and evaluate(result.folder, photos).accuracy == 1
    assert "not calibrated" in (result.folder / "README.md").read_text("utf-8")


def test_a_frozen_recipe_refuses_new_attention_in_a_pretrained_backbone(cli, photos, tmp_path):
    code, _, err = cli(
        "finetune", photos, "--out", tmp_path, "--recipe", "quick", "--attention", "ca"
    )
    assert code == 2 and "Use --recipe finetune" in err


def test_a_glance_is_trained_and_stored(photos, tmp_path):
    finetune(photos, tmp_path, recipe=Recipe(name="two", backbone="tiny", glance_size=16))
    assert json.loads((tmp_path / "config.json").read_bytes())["glance"]["size"] == 16
    assert evaluate(tmp_path, photos).accuracy == 1


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ([], "Cannot read"),
        (["."], "no labelled photos"),
        (["red"], "at least two classes"),
        (["test/red", "test/blue"], "at least two classes"),
        (["red", "test/red"], "mixes split folders"),
    ],
)
def test_unusable_data(folders, message, tmp_path):
    for number, folder in enumerate(folders):
        write_class(tmp_path / "data" / folder, (number, 90, 90), range(3))
    with pytest.raises(DataError, match=message):
        finetune(tmp_path / "data", tmp_path / "m", recipe="tiny")
    assert not (tmp_path / "m").exists()


def test_evaluate_matches_any_name_and_counts_the_rest_apart(cli, photos, tmp_path):
    table = tmp_path / "taxa.csv"
    table.write_text("label,scientific_name,common_name\nred,Rubra prima,\ngreen,,Green One\n")
    finetune(photos, tmp_path / "m", recipe="tiny", taxa=table)
    data = write_classes(tmp_path / "data", range(10, 12))
    (data / "red").rename(data / "rubra_prima")
    (data / "green").rename(data / "green one")
    write_class(data / "blue", "red", [30, 31])
    write_class(data / "grey", (90, 90, 90), range(3))
    code, out, _ = cli("evaluate", data, "--model", tmp_path / "m", "--json")
    result = json.loads(out)
    assert (code, result["accuracy"], result["top5_accuracy"], result["images"]) == (0, 0.75, 1, 8)
    assert result["missing_classes"] == {"grey": 3}


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1, max_size=60))
def test_folds_keep_groups_whole_and_every_class_in_training(photos):
    labels, groups = np.array(photos).T
    folds = assign_folds(labels, groups, 5)
    assert all(set(labels[folds != fold]) == set(labels) for fold in range(5))
    assert all(len(set(folds[groups == group])) == 1 for group in groups)


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (4000, 5))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    fitted = calibrate(3 * logits, labels, np.ones(5))
    assert fitted.temperature == pytest.approx(3, rel=0.1)


def test_cross_validation_finds_nothing_in_noise():
    features = unit(np.random.default_rng(0).normal(size=(120, 200)))
    head = fit_head(features, np.arange(120) % 4, np.arange(120) % 5)
    assert head.held_out.right.mean() < 0.45 and head.held_out.scores.max(axis=1).mean() < 0.45


@pytest.mark.slow
def test_quick_on_butterflies(real_data, tmp_path):
    assert finetune(real_data / "butterflies", tmp_path, recipe="quick").test.accuracy >= 0.88
