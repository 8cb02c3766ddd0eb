import shlex
from pathlib import Path

import click

from speciesid.cli import options
from speciesid.progress import printable


@click.command("new-plugin", short_help="Write an installable plugin around a model.")
@click.argument("name")
@options.text(
    "--model", required=True, metavar="DIR", help="A model folder, a task, or hf:owner/name."
)
@options.path("--out", metavar="PATH", help="The package's folder: speciesid-NAME.")
@options.text("--description", metavar="TEXT", help="One line, for `speciesid tasks`.")
def new_plugin(name: str, model: str, out: Path | None, description: str | None) -> None:
    """Write an installable package that supplies a model as the task NAME.

    NAME starts with a letter, and has letters, digits, - and _.
    """
    from speciesid.api import packaging

    folder = packaging.new_plugin(
        name, options.folder_first(model), out or f"speciesid-{name}", description=description
    )
    # pip would look on PyPI for a bare name.
    place = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    print(printable(f"Wrote {folder}. To use it:\n  pip install {place}"))
    print(f"  speciesid predict PHOTO --task {name}")
