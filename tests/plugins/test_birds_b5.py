import numpy as np
import pytest
import torch
from torch import nn

from speciesid import load
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.nn.network import build_network
from speciesid.training.module import TrainingModule
from speciesid.training.recipes import find_recipe, with_settings
from support import python, write_class

RANDOM = with_settings(find_recipe("birds-b5"), {"pretrained": False, "image_size": 64})


def test_structure_and_what_a_step_of_each_phase_changes():
    torch.manual_seed(0)
    module = TrainingModule(build_network(Blueprint(architecture_for(RANDOM)), RANDOM), 525)
    backbone, hidden = module.network.backbone, module.network.hidden
    assert sum(p.numel() for p in backbone.parameters()) == 28_340_784
    assert backbone.global_pool.pool_type == "max"
    assert [type(m) for m in hidden] == [nn.Linear, nn.ReLU, nn.BatchNorm1d, nn.Dropout] * 3
    assert [m.out_features for m in hidden[::4]] == [1024, 512, 256]
    assert [m.p for m in hidden[3::4]] == [0.4, 0.3, 0.2]

    module.network.pretrained = set(backbone.parameters())  # As if they had been downloaded.
    pixels = np.random.default_rng(0).integers(0, 256, (4, 64, 64, 3), np.uint8)
    # Random weights give vanishing activations until batch norm has seen some data.
    with torch.no_grad():
        for _ in range(20):
            module.network.train()(torch.from_numpy(pixels))
    last_92 = ("blocks.5.6.", "blocks.5.7.", "blocks.5.8.", "blocks.6.", "conv_head.")
    convolutions = {n for n in backbone.state_dict() if n.startswith(last_92) and ".bn" not in n}
    for phase, expected in zip(RANDOM.phases, (set(), convolutions), strict=True):
        before = {name: tensor.clone() for name, tensor in backbone.state_dict().items()}
        head = hidden[0].weight.clone()
        module.enter(phase)
        optimizer = module.optimizer(phase, None)
        optimizer.zero_grad()
        nn.functional.cross_entropy(module(torch.from_numpy(pixels)), torch.arange(4)).backward()
        optimizer.step()
        changed = {n for n, t in backbone.state_dict().items() if not t.equal(before[n])}
        assert changed == expected and not hidden[0].weight.equal(head)


@pytest.mark.slow
def test_from_install_to_predict(cli, tmp_path, fresh_home):
    for label, colour in ("HOOPOES", "red"), ("EMU", "blue"):
        write_class(tmp_path / "data" / label, colour, range(10))
    options = ["--task", "birds", "--recipe", "birds-b5", "--backbone", "efficientnet_b0"]
    options += ["--set", "epochs=6", "--set", "image_size=64", "--set", "batch_size=6"]
    assert cli("finetune", tmp_path / "data", *options, "--install", "paper")[0] == 0
    assert "Upupa epops" in cli("predict", tmp_path / "data/HOOPOES/0.png", "--task", "paper")[1]
    assert {epoch["phase"] for epoch in load("paper").training["history"]} == {1, 2}


@pytest.mark.slow
def test_a_failed_download_is_an_error(photos, tmp_path):
    command = (
        "-m",
        "speciesid",
        "finetune",
        photos,
        "--recipe",
        "birds-b5",
        "--out",
        tmp_path / "m",
    )
    code, _, err = python(*command, HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path)
    assert code == 2 and "Cannot download model.safetensors of timm/tf_efficientnet_b5" in err
    assert not (tmp_path / "m").exists()
