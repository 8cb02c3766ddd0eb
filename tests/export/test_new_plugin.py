import os
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from speciesid import SpeciesIdError, new_plugin
from speciesid.plugin.scaffold import package_files
from support import SITE, python, records


@pytest.mark.slow
def test_from_photos_to_an_installed_plugin(photos, tmp_path):
    site = tmp_path / "site"

    def run(*args):
        code, out, err = python("-m", *args, PYTHONPATH=f"{SITE}{os.pathsep}{site}")
        assert code == 0, out + err
        return out

    (tmp_path / ".gitignore").write_text("*.safetensors\nmodel/\n")
    model, plugin = tmp_path / "model", tmp_path / "plugin"
    run("speciesid", "finetune", photos, "--recipe", "quick", "--out", model)
    run("speciesid", "new-plugin", "hawk-moths", "--model", model, "--out", plugin)
    subprocess.run([sys.executable, "-m", "build", plugin], check=True)
    [wheel] = plugin.glob("dist/*.whl")
    run("pip", "install", "--no-index", "--target", site, wheel)
    command = ("speciesid", "predict", photos / "red/0.png", "--format", "jsonl")
    [record] = records(run(*command, "--task", "hawk-moths"))
    assert record["candidates"] == records(run(*command, "--model", model))[0]["candidates"]
    assert "1 passed" in run("pytest", plugin)


def test_the_package_is_small_and_depends_on_nothing(cli, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, out, _ = cli("new-plugin", "hues", "--model", model)
    assert code == 0 and "pip install ./speciesid-hues" in out
    folder = tmp_path / "speciesid-hues"
    source = (folder / "speciesid_hues/__init__.py").read_text()
    assert len(source.splitlines()) <= 15 and "SPECIESID_API = 1" in source
    assert tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"] == []
    assert "needs the plugin tiny" in (folder / "README.md").read_text()
    assert "local path" in cli("new-plugin", "b", "--model", model, "--description", "~/site")[2]
    assert "new or empty folder" in cli("new-plugin", "hues", "--model", model)[2]


@pytest.mark.parametrize(
    "name", ["birds", "Bats", "builtin", "colours", "tiny", "../x", "9lives", "é", ""]
)
def test_a_name_that_is_taken_or_unusable(model, tmp_path, name):
    with pytest.raises(SpeciesIdError, match=r"already uses|starts with a letter"):
        new_plugin(name, model, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@given(st.text() | st.sampled_from(['"); import os #', "\\", "$name", "a\nb"]))
def test_a_description_stays_text(description):
    files = package_files("hues", description, "hf:owner/name@commit", [])
    exec(files["speciesid_hues/__init__.py"], module := {})
    [task] = module["speciesid_tasks"]()
    assert task.description == tomllib.loads(files["pyproject.toml"])["project"]["description"]
    assert task.description == description or not description.isprintable() or " " in description
