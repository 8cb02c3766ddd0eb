"""speciesid.testing passes sound plugins, and says what is wrong with broken ones."""

import json
from dataclasses import replace
from importlib.metadata import entry_points

import pytest
import torch
from torch import nn

from speciesid import Archive, Attention, Backbone, Measurement, Phase, Recipe, Task, testing
from speciesid.builtin.timm_models import EFFICIENTNET_B0
from speciesid.plugin.registry import Registry, registry
from speciesid.testing import plugins
from support import install


class Pool(nn.Module):
    def __init__(self, change=lambda self, x: x):
        super().__init__()
        self.layer, self.change = nn.Conv2d(3, 4, 3), change

    def forward(self, images):
        return self.change(self, self.layer(images).mean((2, 3)))


class Unsaved(Pool):
    def __init__(self):
        super().__init__(lambda self, x: x + self.offset)
        self.offset = torch.randn(4)


class Spare(Pool):
    def __init__(self):
        super().__init__()
        self.spare = nn.Linear(1, 1)


class Branching(Pool):
    def forward(self, images):
        return super().forward(images) * (1 if images.std() > 0.5 else -1)


def backbone(make, **more):
    return Backbone(name="broken", build=lambda args: make(), image_size=16, **more)


@pytest.mark.parametrize("name", ["tiny", pytest.param("bats", marks=pytest.mark.slow)])
def test_sound_plugins_pass(name):
    testing.check_plugin(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["birds", "builtin"])
def test_the_large_shipped_plugins_pass(name):
    testing.check_plugin(name)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (backbone(lambda: nn.Conv2d(3, 4, 3)), r"\(1, 4, 14, 14\), not N x features"),
        (backbone(lambda: Pool(lambda _, x: x / 0)), "not numbers"),
        (backbone(lambda: Pool(lambda _, x: x + x.mean(0))), "change with its batch"),
        (backbone(lambda: Pool(lambda _, x: x.detach())), "no gradient flows"),
        (backbone(Spare), "no gradient: spare.weight"),
        (backbone(Unsaved), "once saved and loaded"),
        (backbone(Branching), "cannot be compiled.*branch"),
        (backbone(Pool, weights=EFFICIENTNET_B0.weights), "must load every tensor"),
        (backbone(Pool, locate=lambda module, x: (-module(x), x[:, 0])), "other features"),
        (backbone(Pool, locate=lambda module, x: (module(x), x)), "not N x side x side"),
        ("tinyy", "Did you mean 'tiny'"),
    ],
)
def test_a_broken_backbone(broken, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_backbone(broken)
    assert "broken" not in registry().backbones.items


class Drifting(nn.Module):
    gain = 1.0

    def forward(self, x):
        return x * self.gain + self.gain


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"build": lambda *args: nn.MaxPool2d(2)}, r"turns the shape \(2, 32, 32, 32\) into"),
        ({"build": lambda *args: 1 / 0}, "ZeroDivisionError"),
        (
            {"build": lambda *a: Drifting(), "inherit": lambda new, *a: setattr(new, "gain", 0.1)},
            "once saved and loaded",
        ),
    ],
)
def test_a_broken_attention_block(parts, message):
    with pytest.raises(AssertionError, match=f"attention 'broken' fails.*{message}"):
        testing.check_attention(Attention(name="broken", **parts))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"backbone": "no-such-net"}, "no backbone named"),
        ({"candidates": ("tiny", "no-such-net")}, "no backbone named"),
        ({"phases": (Phase(epochs=0),)}, "epochs"),
        ({"phases": (Phase(epochs=1, unfreeze=("blocks",)),)}, "unfreezes blocks"),
    ],
)
def test_a_broken_recipe(change, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_recipe(replace(Recipe(name="broken", backbone="tiny"), **change))


def test_a_broken_task(model_copy, tmp_path):
    def fails(message, **fields):
        with pytest.raises(AssertionError, match=message):
            testing.check_task(Task(name="broken", **{"model": model_copy} | fields))

    testing.check_task(Task(name="sound", model=model_copy))
    fails("no recipe named", recipe="absent")
    fails("no model folder", model=tmp_path / "absent")
    fails("Pin a commit", model="hf:owner/name")
    fails("sha256:DIGEST", archive=Archive(url="", hash="abc", credit=""))
    wing = Measurement(name="wing_mm", ranges={"red": (1, 2), "pink": (1, 2)}, tolerance=1)
    fails("ranges for no class: pink", measurements=(wing,))
    (table := tmp_path / "taxa.csv").write_text("label,scientific_name\nred,Rubra vera\n")
    fails("no row for these classes: blue, green", taxa=table)
    config = json.loads((model_copy / "config.json").read_bytes())
    (model_copy / "config.json").write_text(json.dumps(config | {"taxa": config["taxa"][1:]}))
    fails("3 classes, but config.json lists 2")


@pytest.mark.parametrize(
    ("module", "first_line", "message"),
    [("heavy", "import torch", "imports torch"), ("future", "SPECIESID_API = 2", "plugin API 2")],
)
def test_a_broken_registration(tmp_path, monkeypatch, module, first_line, message):
    source = "\nfrom speciesid import hookimpl\n@hookimpl\ndef speciesid_tasks(): return []"
    (tmp_path / f"{module}.py").write_text(first_line + source)
    install(tmp_path, module, module)
    with pytest.raises(AssertionError, match="pip install -e"):
        testing.check_plugin(module)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "registry", lambda: Registry(entry_points(group="speciesid")))
    with pytest.raises(AssertionError, match=message):
        testing.check_plugin(module)
