"""Options that several commands share, and what is done with them."""

import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from speciesid.errors import SpeciesIdError, some
from speciesid.progress import say

if TYPE_CHECKING:
    from speciesid.extend.contracts import Task
    from speciesid.inference.identifier import Identifier, Quality
    from speciesid.store.folder import Model

Decorator = Callable[[Callable[..., Any]], Any]
# Unchecked, so that an unreadable photo gets an error record and stops nothing.
PATH = click.Path(path_type=Path, readable=False)


def text(*names: str, metavar: str, help: str, **more: Any) -> Decorator:
    return click.option(*names, metavar=metavar, help=help, **more)


def path(*names: str, metavar: str, help: str, **more: Any) -> Decorator:
    return text(*names, metavar=metavar, help=help, type=PATH, **more)


def flag(*names: str, help: str) -> Decorator:
    return click.option(*names, is_flag=True, help=help)


photos = click.argument("paths", type=PATH, nargs=-1, required=True)
datasets = click.argument("data", type=PATH, nargs=-1, required=True)
results = click.argument("results", type=PATH)
format = click.option(
    "--format",
    type=click.Choice(["table", "csv", "jsonl", "megadetector", "darwin-core"]),
    help="A table, unless the output ends in .csv or .jsonl.",
)
overwrite_output = flag("--overwrite", help="Replace the output file if it exists.")
coordinates = flag("--coordinates", help="Include where the photos were taken.")
root = path("--root", metavar="DIR", help="MegaDetector and Darwin Core paths start from here.")
quality = click.option(
    "--quality",
    type=click.Choice(["standard", "best"]),
    default="standard",
    help="best is slower, and right more often.",
)
crop = click.option("--crop/--no-crop", default=True, help="Look closer at a small subject.")
threshold = text(
    "--threshold",
    type=float,
    metavar="P",
    help="The confidence a name needs: the model's, or 0 to name all.",
)
task = text("--task", metavar="NAME", help="A task from `speciesid tasks`.")
model = text("--model", metavar="REF", help="A model folder, or hf:owner/name@revision.")
device = text(
    "--device",
    default="auto",
    metavar="NAME",
    help="auto, cpu, cuda, cuda:N, mps, or torch-cpu (plain fp32).",
)
training_task = text("--task", metavar="NAME", help="Use this task's recipe and names.")
recipe = text("--recipe", metavar="NAME", help="A recipe or a TOML file: the task's, or auto.")
settings = text(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a value of the recipe. Repeat it.",
)
taxa = path("--taxa", metavar="CSV", help="The names behind the labels.")
as_json = flag("--json", "as_json", help="Print JSON.")


def parse(settings: Iterable[str]) -> dict[str, Any]:
    from speciesid.training.recipes import parse_setting

    return dict(map(parse_setting, settings))


def exit_if_unreadable(unreadable: dict[str, str]) -> None:
    for path, reason in unreadable.items():
        say(f"Could not read {path}: {reason}")
    if unreadable:
        sys.exit(1)


def photos_in(paths: Sequence[Path]) -> list[Path]:
    from speciesid.images.find import find_photos

    if not (photos := find_photos(paths)):
        raise SpeciesIdError(f"There are no photos in {some(paths)}.")
    return list(map(Path, photos))


def open_model(task: str | None, model: str | None, device: str) -> "tuple[Model, Task | None]":
    from speciesid.api.loading import is_task, stored_model, task_model

    if task and not model:
        if not is_task(task) and Path(task, "config.json").exists():
            raise SpeciesIdError(f"{task!r} is a model folder, not a task. Give it to --model.")
        return task_model(task, device)
    if model and not task:
        if is_task(model) and not Path(model).exists():
            raise SpeciesIdError(f"{model!r} is a task, not a model folder. Use --task {model}.")
        return stored_model(model), None
    raise SpeciesIdError(
        "Give either --task NAME or --model REF. `speciesid tasks` lists the tasks."
    )


def open_identifier(
    task: str | None,
    model: str | None,
    device: str,
    quality: "Quality" = "standard",
    crop: bool = True,
) -> "Identifier":
    from speciesid.inference.identifier import Identifier

    found, known = open_model(task, model, device)
    return Identifier(found, device, quality=quality, crop=crop, task=known)


def folder_first(reference: str) -> Path | str:
    """Where a folder is what the command asks for, a task of the same name comes second."""
    return Path(reference) if Path(reference, "config.json").exists() else reference
