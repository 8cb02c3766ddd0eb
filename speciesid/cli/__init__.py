"""The `speciesid` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import io
import os
import sys
import warnings
from errno import EFBIG, ENOSPC
from importlib import import_module
from typing import Any

import click

from speciesid import __version__
from speciesid.errors import SpeciesIdError, did_you_mean
from speciesid.progress import say

COMMANDS = (
    *("predict", "explain", "review", "convert"),
    *("finetune", "evaluate", "compare"),
    *("export", "push", "new-plugin"),
    *("tasks", "recipes", "plugins", "doctor", "cache"),
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}.{did_you_mean(cmd_name, COMMANDS)}")
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(import_module(f"{__name__}.{name}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
            _drop_stdout()
            ctx.exit(0)
        except KeyboardInterrupt:  # click would exit with 1, which means an unreadable file.
            ctx.exit(130)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def app() -> None:
    """Name the species in a photo, or learn a new taxon from a folder of photos."""


def _drop_stdout() -> None:
    """Or Python would try once more to write it, as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    # Imports make many objects and little garbage. Collecting it slows a one-photo command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    # Pillow warns of large photos and odd metadata that it then reads without trouble.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    try:
        app(prog_name="speciesid")
    except (SpeciesIdError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and not error.filename and error.errno in (ENOSPC, EFBIG):
            message = f"Cannot write to stdout: {error.strerror}."  # Other writers name their file.
            _drop_stdout()
        say(f"Error: {message}", always=True)
        sys.exit(2)
