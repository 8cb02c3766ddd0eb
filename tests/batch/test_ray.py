import shutil
import sys

import pytest

from speciesid import SpeciesIdError, survey
from support import ROOT, finish, plugin, start

KILLER = """
    import os, sys
    from speciesid import hookimpl

    def watch(event, args):
        if event == "open" and "killer.png" in str(args[0]) and "lose_a_worker" not in sys.argv[0]:
            os._exit(1)

    sys.addaudithook(watch)

    @hookimpl
    def speciesid_tasks():
        return []
"""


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
    for copy in range(3):
        shutil.copytree(photos, f"fatal/{copy}")
    (tmp_path / "fatal/2/red/3.png").rename(tmp_path / "fatal/2/red/killer.png")
    env = plugin(tmp_path / "site", "killer", KILLER)
    # Without this file, Ray asks cloud providers where it is running, even with reporting off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    loopback = {"HOME": tmp_path, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0, "RAY_ADDRESS": None}
    code, out, err = finish(start(ROOT / "tests/lose_a_worker.py", model, **loopback | env))
    assert code == 0, err
    assert "on 2 Ray workers" in err and "killed 1 of 2" in err and "reporting: False" in out
    assert "fatal: ['fatal/2/red/killer.png'] and 53 named" in out
    assert (tmp_path / "there.jsonl").read_bytes() == (tmp_path / "here.jsonl").read_bytes()
