import json
import shutil

import pytest

from speciesid import ModelError, load
from speciesid.models.folder import model_files, read_model, write_model
from support import COLOURS, patch

RED = patch(COLOURS["red"], 99)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text("utf-8"))
    change(config)
    (folder / "config.json").write_text(json.dumps(config))


def flip_a_bit(folder):
    data = bytearray((folder / "model.safetensors").read_bytes())
    data[-9] ^= 1
    (folder / "model.safetensors").write_bytes(data)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "no model folder"),
        (flip_a_bit, "damaged.*hash.*download it again"),
        (lambda f: (f / "model.safetensors").unlink(), "damaged.*model.safetensors"),
        (lambda f: (f / "config.json").unlink(), "damaged.*config.json"),
        (lambda f: (f / "config.json").write_text("{"), "damaged.*config.json"),
        (lambda f: (f / "config.json").write_text("[]"), "damaged.*config.json"),
        (lambda f: edit_config(f, lambda c: c.pop("format_version")), "not a speciesid model"),
        (lambda f: edit_config(f, lambda c: c.update(format_version=99)), "format 99.*Upgrade"),
        (lambda f: edit_config(f, lambda c: c["taxa"].pop()), "3 classes, but config.json lists 2"),
        (
            lambda f: edit_config(f, lambda c: c["architecture"]["backbone"].update(plugin="gone")),
            "plugin 'gone', which is not installed",
        ),
    ],
)
def test_damage_is_explained(model_copy, damage, message):
    damage(model_copy)
    with pytest.raises(ModelError, match=message):
        load(model_copy).predict(RED)


def test_a_read_only_folder_works_and_is_left_alone(model_copy, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECIESID_CACHE", str(tmp_path / "empty"))
    before = contents(model_copy)
    for path in (*model_copy.iterdir(), model_copy):
        path.chmod(0o555)
    assert load(model_copy).predict(RED).name == "red"
    assert contents(model_copy) == before
    model_copy.chmod(0o755)


def test_nothing_is_overwritten_unasked(model, model_copy):
    files = model_files(read_model(model), "new card")
    with pytest.raises(ModelError, match="--overwrite"):
        write_model(model_copy, files)
    write_model(model_copy, files, overwrite=True)
    assert contents(model_copy) == files
    (model_copy / "notes.txt").touch()
    with pytest.raises(ModelError, match=r"notes\.txt"):
        write_model(model_copy, files, overwrite=True)
