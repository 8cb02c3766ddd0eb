import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from speciesid import ModelError, Phase, SpeciesIdError, evaluate, finetune, load
from speciesid.engines import find_gpu
from speciesid.nn.network import Network
from speciesid.training.checkpoint import Checkpoint
from speciesid.training.hardware import Hardware
from speciesid.training.module import TrainingModule
from speciesid.training.recipes import find_recipe, recipe_toml
from speciesid.training.trainer import Trainer
from support import python, start, write_class, write_classes, write_textures

TUNE = find_recipe("tiny-tune")
TWO_PHASES = replace(
    TUNE,
    hidden=(8,),
    phases=(
        Phase(epochs=2, unfreeze=(), keep="best"),
        Phase(epochs=4, learning_rate=0.02, schedule="plateau", plateau_patience=1, keep="best"),
    ),
)


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def interrupt_after(monkeypatch, epochs):
    def write(self, progress, groups, real=Checkpoint.write):
        real(self, progress, groups)
        if len(progress.history) in epochs:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "write", write)


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_install_then_predict(cli, photos, fresh_home, device):
    if device not in ("cpu", find_gpu()):
        pytest.skip(f"no {device} device")
    command = ("finetune", photos, "--recipe", "tiny-tune", "--install", "mine", "--device", device)
    assert cli(*command)[0] == 0
    assert "mine\n  Your model" in cli("tasks")[1]
    assert evaluate("mine", photos).accuracy == 1
    assert "Did you mean 'mine'" in cli("predict", photos, "--task", "mien")[2]
    assert "--overwrite" in cli(*command)[2]
    assert "already has a model" in cli("finetune", photos, "--install", "birds")[2]
    assert "letters" in cli("finetune", photos, "--install", "../x")[2]


def test_a_run_stopped_after_every_epoch_ends_with_the_same_weights(photos, tmp_path, monkeypatch):
    finetune(photos, tmp_path / "whole", recipe=TWO_PHASES, device="cpu")
    interrupt_after(monkeypatch, range(1, 7))
    for _ in range(6):
        with pytest.raises(KeyboardInterrupt):
            finetune(photos, tmp_path / "pieces", recipe=TWO_PHASES, device="cpu")
    with pytest.raises(ModelError, match="differs in seed"):
        finetune(photos, tmp_path / "pieces", recipe=TWO_PHASES, settings={"seed": 1})
    finetune(photos, tmp_path / "pieces", recipe=TWO_PHASES, device="cpu")
    assert weights(tmp_path / "pieces") == weights(tmp_path / "whole")
    assert {path.name for path in tmp_path.iterdir()} == {"whole", "pieces"}


@pytest.mark.slow
def test_a_killed_process_resumes(photos, tmp_path, messages):
    options = {"recipe": "tiny-tune", "settings": {"epochs": 40}, "device": "cpu"}
    script = "import logging, speciesid, sys; logging.basicConfig(level=20, format='%(message)s')\n"
    script += f"speciesid.finetune(*sys.argv[1:], **{options})"
    with start("-c", script, photos, tmp_path / "killed") as process:
        next(line for line in process.stderr if line.startswith("Epoch 3 "))
        process.kill()
    finetune(photos, tmp_path / "killed", **options)
    assert "Resuming after epoch" in messages()
    finetune(photos, tmp_path / "whole", **options)
    assert weights(tmp_path / "killed") == weights(tmp_path / "whole")


def test_minutes_fix_a_step_count_that_the_checkpoint_keeps(photos, tmp_path, monkeypatch):
    settings = {"minutes": 1000, "epochs": 700}
    monkeypatch.setattr(Trainer, "_seconds_a_step", lambda *args: 8000)
    interrupt_after(monkeypatch, [1])
    with pytest.raises(KeyboardInterrupt):
        finetune(photos, tmp_path / "m", recipe=TUNE, settings=settings)
    monkeypatch.setattr(Trainer, "_seconds_a_step", lambda *args: 0.001)
    finetune(photos, tmp_path / "m", recipe=TUNE, settings=settings)
    assert load(tmp_path / "m").training["steps"] == [6]


def test_the_best_epoch_is_chosen_on_validation_and_never_on_test(photos, tmp_path):
    data = tmp_path / "data"
    shutil.copytree(photos, data / "train")
    write_class(data / "valid/red", "blue", range(20, 24))  # Mislabelled, so learning hurts.
    settings = {"keep": "best", "schedule": "constant", "patience": 3, "epochs": 50}
    finetune(data, tmp_path / "a", recipe=TUNE, settings=settings, device="cpu")
    losses = [epoch["valid_loss"] for epoch in load(tmp_path / "a").training["history"]]
    best = int(np.argmin(losses)) + 1
    assert len(losses) == best + 3
    write_classes(data / "test", range(30, 33))
    settings |= {"keep": "last", "epochs": best}
    finetune(data, tmp_path / "b", recipe=TUNE, settings=settings, device="cpu")
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def test_a_frozen_unaugmented_backbone_sees_each_photo_once(photos, tmp_path, monkeypatch):
    settings = {"backbone": "efficientnet_b0", "image_size": 32, "unfreeze": []}
    seen, real = [], Network.backbone_features
    monkeypatch.setattr(
        Network, "backbone_features", lambda s, p: seen.append(len(p)) or real(s, p)
    )
    finetune(photos, tmp_path, recipe=TUNE, settings=settings | {"augmentations": {}})
    # One blank image measures the backbone's width.
    assert sum(seen) == 1 + 18


def test_layers_that_do_not_exist_fail_before_training(photos, tmp_path):
    with pytest.raises(SpeciesIdError, match="unfreezes blocks, but"):
        finetune(photos, tmp_path, recipe=TWO_PHASES, settings={"phases.1.unfreeze": ["blocks"]})


@pytest.mark.skipif(not torch.distributed.is_available(), reason="torch has no distributed support")
@pytest.mark.slow
def test_two_processes_under_torchrun(photos, tmp_path):
    launch = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1")
    (recipe := tmp_path / "two.toml").write_text(recipe_toml(replace(TWO_PHASES, minutes=100)))
    command = ("-m", "speciesid", "finetune", photos, "--recipe", recipe, "--device", "cpu")
    command += ("--set", "phases.1.epochs=20", "--set", "phases.1.schedule=cosine")
    code, out, err = python(*launch, "--nproc-per-node", 2, *command, "--out", tmp_path / "m")
    assert code == 0, err
    assert out.count("Saved") == err.count("Epoch 22 ") == 1
    assert evaluate(tmp_path / "m", photos).accuracy == 1


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_mixed_precision_on_the_cpu(photos, tmp_path, monkeypatch, precision):
    monkeypatch.setattr(Hardware, "precision", precision)
    settings = {"attention": "ca", "attention_options.ratio": 2, "hidden": [8], "epochs": 15}
    finetune(photos, tmp_path, recipe=TUNE, settings=settings, device="cpu")
    assert "16" in load(tmp_path).training["engine"] and evaluate(tmp_path, photos).accuracy == 1


@pytest.mark.slow
def test_a_spawned_process_can_train(photos, tmp_path):
    script = """
import multiprocessing, sys, speciesid
with multiprocessing.get_context("spawn").Pool(1) as pool:
    result = pool.apply(speciesid.finetune, sys.argv[1:], {"recipe": "tiny-tune"})
print(result.classes)
"""
    assert python("-c", script, photos, tmp_path)[1] == "3\n"


AUTO = replace(TUNE, candidates=("tiny-8", "tiny"))


def test_auto_keeps_a_frozen_backbone_that_is_good_enough(photos, tmp_path):
    finetune(photos, tmp_path, recipe=AUTO)
    *tried, verdict = load(tmp_path).training["reasons"]
    assert len(tried) == 1 and "too little left to gain" in verdict
    assert "too little left to gain" in (tmp_path / "README.md").read_text("utf-8")


@pytest.mark.parametrize(("flip", "winner"), [(0, "fine-tuned"), (1, "frozen")])
def test_auto_keeps_whichever_is_better_on_held_out_photos(tmp_path, monkeypatch, flip, winner):
    # The classes differ in where a bright band lies, so training on flipped photos must lose.
    rng = np.random.default_rng(0)
    for label, rows in ("top", slice(0, 12)), ("bottom", slice(20, 32)):
        (tmp_path / "data" / label).mkdir(parents=True)
        for number in range(30):
            pixels = rng.integers(0, 200, (32, 32, 3), np.uint8)
            pixels[rows] += 55
            Image.fromarray(pixels).save(tmp_path / "data" / label / f"{number}.png")
    monkeypatch.setattr("speciesid.training.auto._GOOD_ENOUGH", 2)
    if not flip:  # A frozen head that has learnt almost nothing.
        monkeypatch.setattr("speciesid.models.head.ROW_LENGTH", 1e-4)
    settings = {"augmentations": {"flip_vertical": flip}, "candidates": ["tiny"]}
    finetune(tmp_path / "data", tmp_path / "m", recipe=AUTO, settings=settings)
    facts = json.loads((tmp_path / "m/config.json").read_bytes())["training"]
    assert facts["reasons"][-1].startswith(f"Kept {winner} tiny: on 12 held-out photos")
    assert evaluate(tmp_path / "m", tmp_path / "data").accuracy > 0.9
    assert not (tmp_path / "m.checkpoint").exists()


def test_every_layer_of_a_network_from_scratch_learns_a_texture(tmp_path):
    data, fresh = (
        write_textures(tmp_path / "a", range(30)),
        write_textures(tmp_path / "b", range(50, 70)),
    )
    frozen = finetune(data, tmp_path / "frozen", recipe="tiny").folder
    settings = {"freeze_first": 0.9, "epochs": 12, "augmentations": {}}
    tuned = finetune(data, tmp_path / "tuned", recipe=TUNE, settings=settings, device="cpu").folder
    assert evaluate(tuned, fresh).accuracy > 0.95 > evaluate(frozen, fresh).accuracy
    before, after = (load(each).to_torch()[0].network.backbone for each in (frozen, tuned))
    assert not before[0].weight.allclose(after[0].weight, atol=0.01)  # Both began from seed 0.


def test_the_first_steps_may_see_smaller_pictures(photos, tmp_path, monkeypatch):
    sides, forward = [], TrainingModule.forward

    def watched(module, inputs):
        sides.extend([inputs.shape[1]] * module.training)
        return forward(module, inputs)

    monkeypatch.setattr(TrainingModule, "forward", watched)
    settings = {"image_size": 160, "epochs": 4, "small_first": 0.5}
    finetune(photos, tmp_path / "m", recipe="tiny-tune", settings=settings, device="cpu")
    assert sides == [96] * (len(sides) // 2) + [160] * (len(sides) // 2) and sides


def test_pretrained_features_tell_textures_apart(tmp_path):
    data, fresh = (
        write_textures(tmp_path / "a", range(12)),
        write_textures(tmp_path / "b", range(50, 60)),
    )
    settings = {"image_size": 64}
    model = finetune(
        data, tmp_path / "m", recipe="quick", settings=settings, device="torch-cpu"
    ).folder
    assert evaluate(load(model, device="torch-cpu"), fresh).accuracy > 0.9
