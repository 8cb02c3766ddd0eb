from dataclasses import fields

import pytest
import tiny_plugin

import speciesid
from speciesid import testing
from speciesid.plugin.registry import HOOKS
from support import ROOT, install, python

HEAD = "from speciesid import Task, hookimpl\n"
TASKS = HEAD + "@hookimpl\ndef speciesid_tasks():\n    "
FAULTY = {
    "crashes": ("import a_missing_module", "a_missing_module"),
    "exits": ("print('noise'); raise SystemExit(3)", "SystemExit"),
    "misspelt": (HEAD + "@hookimpl\ndef speciesid_task(): ...", "Did you mean 'speciesid_tasks'"),
    "undecorated": ("def speciesid_tasks(): ...", "lacks the @speciesid.hookimpl"),
    "arguments": (HEAD + "@hookimpl\ndef speciesid_tasks(x): ...", "PluginValidationError"),
    "raises": (TASKS + "yield 1 / 0", "ZeroDivisionError"),
    "refuses": (TASKS + "import speciesid; raise speciesid.DataError('no table')", "no table"),
    "mistyped": (TASKS + "return ['frogs']", "not a named Task"),
    "future": ("SPECIESID_API = 2\n" + TASKS + "yield Task(name='future')", "Upgrade speciesid"),
    "aaclash": (TASKS + "return [Task(name='birds'), Task(name='moths')]", "clash: task 'birds'"),
}


def test_faulty_plugins_are_named_and_stop_nothing(tmp_path):
    for name, (source, _) in FAULTY.items():
        (tmp_path / f"{name}.py").write_text(source)
        install(tmp_path, name, name)
    code, out, _ = python("-m", "speciesid", "plugins", PYTHONPATH=tmp_path)
    assert code == 0
    reports = {part.split()[0]: part for part in out.replace("\n  ", " ").splitlines()}
    for name, (_, problem) in FAULTY.items():
        assert problem in reports[name].partition("PROBLEM")[2]
    assert "PROBLEM" not in reports["birds"] + reports["builtin"]

    code, out, err = python("-m", "speciesid", "tasks", PYTHONPATH=tmp_path)
    assert code == 0
    assert "moths" in out and "DINOv2-S" in out and "noise" not in out and "future" not in out
    assert "speciesid plugins" in err
    code, _, err = python(
        "-m", "speciesid", "cache", "fill", "--task", "future", PYTHONPATH=tmp_path
    )
    assert code == 2 and "for plugin API 2" in err
    assert python("-m", "speciesid", "doctor", PYTHONPATH=tmp_path)[0] == 1


@pytest.mark.parametrize("command", ["tasks", "plugins", "recipes", "--help"])
def test_listing_imports_nothing_heavy(command):
    code, _, err = python("-X", "importtime", "-m", "speciesid", command)
    imported = {line.rpartition("|")[2].strip() for line in err.splitlines()}
    assert code == 0 and "typer" in imported
    assert not imported & {"torch", "timm", "openvino", "numpy", "huggingface_hub"}


@pytest.mark.parametrize("hook", HOOKS)
def test_every_hook_is_documented_and_exercised(hook):
    assert f"`{hook}(" in (ROOT / "docs/hooks.md").read_text("utf-8")
    assert hasattr(tiny_plugin, hook) or f"def {hook}(" in (ROOT / "docs/plugins.md").read_text(
        "utf-8"
    )


@pytest.mark.parametrize(
    "contract",
    [
        "Task",
        "Backbone",
        "Attention",
        "BuildArgs",
        "DataFacts",
        "Detector",
        "DetectorFile",
        "Prior",
        "Weights",
        "Format",
        "Layout",
        "Command",
    ],
)
def test_every_field_of_a_contract_is_documented(contract):
    page = (ROOT / "docs/hooks.md").read_text("utf-8")
    assert [f.name for f in fields(getattr(speciesid, contract)) if f"`{f.name}" not in page] == []


def test_a_third_party_backbone_and_attention_block(photos, tmp_path):
    recipe = speciesid.Recipe(name="own", backbone="tiny-24", attention="mix")
    speciesid.finetune(photos, tmp_path, recipe=recipe)
    own = speciesid.load(tmp_path)
    assert speciesid.evaluate(own, photos).accuracy == 1
    assert own.explain(photos / "red/0.png").heat.max() > 0.5
    assert [each.accuracy for each in speciesid.export(tmp_path, tmp_path / "x", data=photos)] == [
        1,
        1,
    ]
    code, _, err = python(
        "-m", "speciesid", "predict", photos, "--model", tmp_path, PYTHONPATH=None
    )
    assert code == 2 and "from the plugin 'tiny', which is not installed" in err


def test_a_task_without_a_model_says_how_to_train_one():
    with pytest.raises(speciesid.ModelError, match="finetune DATA --task colours"):
        speciesid.load("colours")


@pytest.mark.parametrize("name", [*speciesid.__all__, *testing.__all__])
def test_public_names_exist_and_are_documented(name):
    docs = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert (hasattr(testing, name) or getattr(speciesid, name)) and name in docs
