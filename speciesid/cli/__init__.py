"""The `speciesid` command. Each command imports what it needs only when it runs."""

import atexit
import gc
import io
import sys
import warnings
from typing import Annotated

import typer

from speciesid import __version__
from speciesid.cli.compare import compare
from speciesid.cli.convert import convert
from speciesid.cli.evaluate import evaluate
from speciesid.cli.explain import explain
from speciesid.cli.finetune import finetune
from speciesid.cli.plugins import plugins
from speciesid.cli.predict import predict
from speciesid.cli.recipes import recipes
from speciesid.cli.review import review
from speciesid.cli.tasks import tasks
from speciesid.errors import SpeciesIdError
from speciesid.progress import say

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    predict,
    explain,
    review,
    convert,
    finetune,
    evaluate,
    compare,
    tasks,
    recipes,
    plugins,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"speciesid {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Name the species in a photo, or learn a new taxon from a folder of photos."""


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
        say(f"Error: {error}", always=True)
        sys.exit(2)
