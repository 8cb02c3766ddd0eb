"""Checks of an installed plugin as a whole."""

import subprocess
import sys

from speciesid.errors import some
from speciesid.extend.registry import Plugin, registry
from speciesid.testing.networks import check_attention, check_backbone
from speciesid.testing.recipes import check_recipe
from speciesid.testing.subject import require
from speciesid.testing.tasks import check_task

# In a process of its own, since this one has imported torch.
_REGISTER = """
import sys
from importlib.metadata import entry_points
sys.path = sys.argv[2:]
from speciesid.extend.registry import Registry
Registry(entry_points(group="speciesid", name=sys.argv[1]))
print("torch" in sys.modules)
"""


def check_plugin(name: str) -> None:
    """`check_registration`, and the check of each thing that the plugin lists."""
    check_registration(name)
    checks = {
        "backbone": check_backbone,
        "attention": check_attention,
        "recipe": check_recipe,
        "task": check_task,
    }
    for each in _installed(name).provides:
        kind, _, item = each.partition(" ")
        checks[kind](item)  # type: ignore[operator]


def check_registration(name: str) -> None:
    """The plugin loads with no problem and no name clash, and without importing torch."""
    problems = _installed(name).problems
    require(not problems, f"The plugin {name!r} has problems: {'; '.join(problems)}")
    command = [sys.executable, "-c", _REGISTER, name, *sys.path]
    done = subprocess.run(command, capture_output=True, check=True)
    require(
        done.stdout.split()[-1] == b"False",
        f"The plugin {name!r} imports torch when it is registered, which adds seconds to every "
        "command. Import torch, timm and your own modules that use them inside `build`.",
    )


def _installed(name: str) -> Plugin:
    if plugin := registry().plugin(name):
        return plugin
    raise AssertionError(
        f"No plugin named {name!r} is installed. Run `pip install -e .` in its folder. "
        f"These are: {some((plugin.name for plugin in registry().plugins), 12)}."
    )
