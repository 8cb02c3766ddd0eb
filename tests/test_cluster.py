import shutil
import sys

import pytest

from speciesid import SpeciesIdError, survey
from support import ROOT, finish, start


def test_a_missing_extra_is_named(model, photos, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray.data", None)
    with pytest.raises(SpeciesIdError, match="'ray' extra"):
        survey(model, photos, ray="auto")


@pytest.mark.skipif(sys.platform != "linux", reason="Ray's clusters need Linux")
@pytest.mark.slow
def test_two_workers_of_which_one_is_killed(model, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for copy in range(150):
        shutil.copytree(photos, f"card/{copy}")
    (tmp_path / "card/7/bad.jpg").write_text("no photo")
    survey(model, "card", "here.jsonl", species_list=["red", "blue"])
    # Without this file, Ray asks cloud providers where it is running, even with reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    loopback = {"HOME": tmp_path, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0, "RAY_ADDRESS": None}
    code, out, err = finish(start(ROOT / "tests/lose_a_worker.py", model, **loopback))
    assert code == 0, err
    assert "on 2 Ray workers" in err and "killed 1 of 2" in out and "reporting: False" in out
    assert (tmp_path / "there.jsonl").read_bytes() == (tmp_path / "here.jsonl").read_bytes()
