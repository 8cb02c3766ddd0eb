"""A model is never silently another model, and a run never loses one."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from speciesid import ModelError, SpeciesIdError, evaluate, finetune, load
from speciesid.training.recipes import find_recipe
from support import plugin, python, records, start, write_class, write_classes


def test_a_loaded_model_whose_folder_is_retrained(photos, tmp_path, fresh_home):
    folder = finetune(photos, tmp_path / "m", recipe="tiny-tune").folder
    backup, loaded = shutil.copytree(folder, tmp_path / "backup"), load(folder)
    finetune(photos, folder, recipe="tiny-tune", settings={"seed": 5}, overwrite=True)
    with pytest.raises(ModelError, match="replaced or removed after it was loaded"):
        loaded.predict(photos / "red/0.png")
    compiled, plain = (
        load(backup, device=d).embed(photos / "red/0.png") for d in ("cpu", "torch-cpu")
    )
    assert np.allclose(compiled, plain, atol=0.05)


def tensors_after(epochs, photos, folder, **settings):
    finetune(
        photos,
        folder,
        recipe="finetune",
        settings=settings | {"epochs": epochs, "image_size": 32},
        device="torch-cpu",
    )
    tensors = load_file(folder / "model.safetensors")
    return {
        name: t for name, t in tensors.items() if "backbone" in name and name.endswith("weight")
    }


@pytest.mark.parametrize(
    ("settings", "random"),
    [
        ({"backbone": "torchvision:squeezenet1_1"}, ""),
        ({"backbone": "resnet10t", "pretrained": False, "unfreeze": []}, ""),
        ({"attention": "mix"}, ".se."),
    ],
)
def test_only_pretrained_layers_are_frozen(photos, tmp_path, settings, random):
    one, two = (tensors_after(n, photos, tmp_path / str(n), **settings) for n in (1, 2))
    frozen = [name for name in one if np.array_equal(one[name], two[name])]
    assert not [name for name in frozen if random in name] and bool(frozen) == bool(random)


def test_recipes_for_pretrained_weights_never_freeze_random_ones(photos, tmp_path):
    with pytest.raises(SpeciesIdError, match="Use --recipe finetune"):
        finetune(photos, tmp_path, recipe="quick", settings={"backbone": "torchvision:resnet18"})
    finetune(photos, tmp_path, settings={"backbone": "tiny", "epochs": 2})
    assert len(load(tmp_path).training["history"]) == 2


RIVAL = """
    from speciesid import Attention, Backbone, hookimpl

    def build(*args):
        raise RuntimeError("the other plugin's code")

    @hookimpl
    def speciesid_backbones():
        return [Backbone(name=name, build=build) for name in ("tiny", "tiny-24")]

    @hookimpl
    def speciesid_attention():
        return [Attention(name="mix", build=build)]
"""


def test_the_recorded_plugin_builds_a_model(photos, tmp_path):
    settings = {"backbone": "tiny-24", "attention": "mix"}
    finetune(photos, tmp_path / "m", recipe="tiny", settings=settings, device="torch-cpu")
    command = ("predict", photos / "red/0.png", "--model", tmp_path / "m", "--device", "torch-cpu")
    env = plugin(tmp_path / "site", "aardvark", RIVAL)
    code, out, err = python("-m", "speciesid", *command, "--format", "jsonl", **env)
    assert code == 0 and records(out)[0]["name"] == "red", err


def test_two_runs_to_one_destination(cli, photos, tmp_path):
    command = ("finetune", photos, "--recipe", "tiny-tune", "--out", tmp_path / "m", "--overwrite")
    with start("-m", "speciesid", *command, "--set", "epochs=9999") as first:
        next(line for line in first.stderr if line.startswith("Checking"))
        code, _, err = cli(*command)
        first.kill()
    assert code == 2 and "Another run is making a model" in err
    (tmp_path / "m.checkpoint").unlink(missing_ok=True)
    assert cli(*command)[0] == 0 and os.listdir(tmp_path) == ["m"]  # noqa: PTH208


KILLED_AT_A_RENAME = """
import os, sys, speciesid
data, left = sys.argv[1], [int(sys.argv[2])]
def watch(event, args):
    if event == "os.rename" and "tasks" in str(args[1]):
        left[0] -= 1
        left[0] or os._exit(9)
sys.addaudithook(watch)
speciesid.finetune(data, install="mine", extend=sys.argv[3], overwrite=True)
"""


def test_a_kill_at_any_rename_leaves_the_old_model_or_the_new(model, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECIESID_HOME", str(tmp_path))
    write_class(tmp_path / "new/yellow", (220, 220, 40), range(3))
    folder, counts = tmp_path / "tasks/mine", []
    for rename in range(1, 6):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(model, folder)
        code, _, err = python("-c", KILLED_AT_A_RENAME, tmp_path / "new", rename, model)
        assert code == (9 if rename < 5 else 0), err
        counts.append(len(load("mine").taxa))
        finetune(tmp_path / "new", install="mine", extend=model, overwrite=True)
        assert len(list(folder.iterdir())) == 3
    assert counts == [3, 4, 4, 4, 4]


def test_a_corrupt_field_photo_does_not_lose_the_model(cli, photos, tmp_path):
    field = write_classes(tmp_path / "field", range(50, 58))
    write_class(field / "Rubra falsa", (210, 130, 40), range(24))
    (field / "red/bad.jpg").write_text("no photo")
    command = ("finetune", photos, "--recipe", "tiny", "--out", tmp_path / "m")
    code, _, err = cli(*command, "--thresholds-from", field)
    assert code == 1 and "bad.jpg" in err and load(tmp_path / "m").training["field_images"] == 48


def test_auto_resumes_after_it_skipped_a_candidate(tmp_path, monkeypatch):
    data, real = write_classes(tmp_path / "data", range(25)), torch.manual_seed
    recipe = replace(find_recipe("tiny-tune"), candidates=("tiny-1", "tiny"), minutes=100)
    monkeypatch.setattr("speciesid.training.auto._GOOD_ENOUGH", 2)

    def seed(value):
        if (tmp_path / "m.checkpoint").exists():
            raise KeyboardInterrupt
        return real(value)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("speciesid.training.auto._TIME_FOR_CANDIDATES", 0)
        patch.setattr(torch, "manual_seed", seed)
        finetune(data, tmp_path / "m", recipe=recipe)
    finetune(data, tmp_path / "m", recipe=recipe)
    config = json.loads((tmp_path / "m/config.json").read_bytes())
    assert config["architecture"]["backbone"]["name"] == "tiny-1"
    assert evaluate(tmp_path / "m", data).images == 75
