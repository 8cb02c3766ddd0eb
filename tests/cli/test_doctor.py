import shutil

import pytest

from speciesid import load
from speciesid.nn import network


def test_doctor_and_the_cache(cli, model, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("SPECIESID_CACHE", str(tmp_path))
    mine = shutil.copytree(model, tmp_path / "models/mine")
    code, out, _ = cli("doctor")
    assert code == 0 and f"0.0 MB in {tmp_path}" in out
    assert all(word in out for word in ("torch 2", "cpu: ", "openvino-", "birds (speciesid"))

    assert cli("cache", "fill")[0] == 2
    assert cli("cache", "fill", "--model", mine)[0] == 0
    assert "compiled: " in cli("doctor")[1]
    monkeypatch.setattr(network, "build_network", pytest.fail)
    assert load(mine).predict(photos / "red/0.png").name == "red"

    assert cli("cache", "clear")[0] == 0
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {mine}
