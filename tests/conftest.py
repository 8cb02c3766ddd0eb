import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

import speciesid
from speciesid.cli import main
from support import SITE, write_classes

sys.path.append(str(SITE))
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPECIESID_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SPECIESID_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def fresh_home(tmp_path, monkeypatch):
    """Nothing installed or cached, and nothing left behind for other tests."""
    monkeypatch.setenv("SPECIESID_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SPECIESID_HOME", str(tmp_path / "home"))


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("SPECIESID_TEST_DATA")):
        pytest.skip("SPECIESID_TEST_DATA does not name a folder of real photos")
    return Path(folder)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def model(own_cache, photos, tmp_path_factory):
    return speciesid.finetune(photos, tmp_path_factory.mktemp("model"), recipe="tiny").folder


@pytest.fixture
def model_copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


@pytest.fixture(scope="session")
def birds(own_cache):
    return speciesid.load("birds")


@pytest.fixture(scope="session")
def birds_525(own_cache):
    return speciesid.load("birds-525")


@pytest.fixture
def messages(caplog):
    """Gives what the library has logged since the last call."""
    caplog.set_level("INFO", "speciesid")

    def taken():
        text = "\n".join(caplog.messages)
        caplog.clear()
        return text

    return taken


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process. Gives its exit code, stdout and stderr."""

    def run(*args):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["speciesid", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
