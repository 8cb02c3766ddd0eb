"""The `speciesid` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable
from errno import EFBIG, ENOSPC
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from speciesid import __version__
from speciesid.cli import info, predict, results, share, train
from speciesid.errors import SpeciesIdError, blaming
from speciesid.progress import log, messages_on_stderr

if TYPE_CHECKING:
    from speciesid.plugin.contracts import Command

_STYLE: dict[str, Any] = {"rich_markup_mode": None, "pretty_exceptions_enable": False}


def _hush(quiet: bool) -> None:
    if quiet:
        log.setLevel(logging.ERROR)


@cache
def _quiet() -> Any:
    """The option that every command gains."""
    help = "Show only results and errors."
    option = typer.Option(False, "--quiet", "-q", expose_value=False, callback=_hush, help=help)
    holder = typer.Typer(add_completion=False)

    @holder.command()
    def command(quiet: bool = option) -> None: ...

    return typer.main.get_command(holder).params[0]


class _Command(TyperCommand):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        if not any({"--quiet", "-q"} & set(each.opts) for each in self.params):
            self.params.append(_quiet())


class _Commands(TyperGroup):
    """Plugins are loaded only if speciesid's own commands do not answer."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.params.append(_quiet())

    def list_commands(self, ctx: Any) -> list[str]:
        from speciesid.plugin.registry import registry

        return list(dict.fromkeys([*self.commands, *registry().commands.items]))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        from speciesid.plugin.registry import registry

        if cmd_name in (commands := registry().commands).items:
            try:
                return plugin_command(commands.get(cmd_name))
            except SpeciesIdError as error:  # The others are still listed.
                if not ctx.resilient_parsing:
                    log.error(str(error))
        return None

    def invoke(self, ctx: Any) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
            _drop_stdout()
            sys.exit(0)
        except KeyboardInterrupt:
            sys.exit(130)


def plugin_command(command: "Command") -> Any:
    with blaming("command", command.name):
        own = typer.Typer(add_completion=False, **_STYLE)
        own.command(command.name, cls=_Command, short_help=command.description or None)(command.run)
        return typer.main.get_command(own)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"speciesid {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    **_STYLE,
)


@app.callback()
def _speciesid(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Name the species in a photo, or learn a new taxon from a folder of photos."""


_OWN: tuple[Callable[..., None], ...] = (
    *(predict.predict, predict.explain, results.serve, results.review, results.convert),
    *(train.finetune, train.evaluate, train.compare),
    *(share.export, share.push, share.new_plugin),
    *(info.tasks, info.species, info.recipes, info.plugins, info.doctor),
)
for _function in _OWN:
    app.command(cls=_Command)(_function)
_cache = typer.Typer(
    help="Fill the cache for use offline, or clear it.", no_args_is_help=True, **_STYLE
)
_cache.command(cls=_Command)(info.fill)
_cache.command(cls=_Command)(info.clear)
app.add_typer(_cache, name="cache")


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
    with messages_on_stderr():
        try:
            app(prog_name="speciesid")
        except (SpeciesIdError, OSError) as error:
            message = str(error)
            if isinstance(error, OSError) and not error.filename and error.errno in (ENOSPC, EFBIG):
                message = f"Cannot write to stdout: {error.strerror}."  # Others name their file.
                _drop_stdout()
            log.error(f"Error: {message}")
            sys.exit(2)
