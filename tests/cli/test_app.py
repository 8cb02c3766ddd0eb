import pytest

import speciesid
from support import python


def test_quiet_leaves_only_results_and_errors(cli, model, photos):
    command = ("predict", photos, "--model", model)
    _, out, err = cli(*command)
    assert "18 files" in err
    assert cli(*command, "--quiet") == cli("-q", *command) == (0, out, "")
    assert "gone.png" in cli(*command, "gone.png", "-q")[2]
    assert cli(*command)[2] == err


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("pre", "predict"),
        ("predict --spe", "--species-list"),
        ("predict --task bi", "birds"),
        ("predict --format da", "darwin-core"),
    ],
)
def test_the_shell_completes(line, offered):
    asking = {"COMP_WORDS": f"speciesid {line}", "COMP_CWORD": len(line.split())}
    out = python("-m", "speciesid", _SPECIESID_COMPLETE="complete_bash", **asking)[1]
    assert offered in out.split()


def test_help_imports_nothing_heavy():
    script = """
import atexit, sys
atexit.register(lambda: print({"numpy", "torch", "openvino"} & set(sys.modules)))
from speciesid.cli import main
main()
"""
    assert python("-c", script, "--help")[1].endswith("\nset()\n")


def test_every_public_name_loads():
    assert all(callable(getattr(speciesid, name)) for name in speciesid.__all__)
