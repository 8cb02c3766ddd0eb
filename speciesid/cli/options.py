"""Options that several commands share, and what is done with them."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from speciesid.errors import SpeciesIdError, some
from speciesid.progress import say

if TYPE_CHECKING:
    from speciesid.inference.identifier import Identifier


class Effort(StrEnum):
    standard = "standard"
    best = "best"


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"
    megadetector = "megadetector"
    darwin_core = "darwin-core"


Results = Annotated[Path, typer.Argument(help="A .jsonl or .csv file from `speciesid predict`.")]
ResultFormat = Annotated[
    Format | None, typer.Option(help="A table, unless the output ends in .csv or .jsonl.")
]
OverwriteOutput = Annotated[
    bool, typer.Option("--overwrite", help="Replace the output file if it exists.")
]
Coordinates = Annotated[
    bool, typer.Option("--coordinates", help="Include where the photos were taken.")
]
Root = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="MegaDetector and Darwin Core paths start from here."),
]
PhotoPaths = Annotated[
    list[Path],
    typer.Argument(readable=False, help="Photos, folders, patterns, or - for a list on stdin."),
]
Quality = Annotated[Effort, typer.Option(help="best is slower, and right more often.")]
Crop = Annotated[bool, typer.Option(help="Look closer at a small subject.")]
Threshold = Annotated[
    float | None,
    typer.Option(metavar="P", help="The confidence a name needs: the model's, or 0 to name all."),
]
_DATA_HELP = "A folder per class (or train, valid and test folders of them), a zip, or a CSV."
Data = Annotated[Path, typer.Argument(help=_DATA_HELP)]
Datasets = Annotated[list[Path], typer.Argument(help=f"{_DATA_HELP} Several are joined.")]
TaskName = Annotated[
    str | None, typer.Option("--task", metavar="NAME", help="A task from `speciesid tasks`.")
]
ModelReference = Annotated[
    str | None,
    typer.Option("--model", metavar="REF", help="A model folder, or hf:owner/name@revision."),
]
Device = Annotated[
    str,
    typer.Option(
        "--device", metavar="NAME", help="auto, cpu, cuda, cuda:N, mps, or torch-cpu (plain fp32)."
    ),
]
TrainingTask = Annotated[
    str | None, typer.Option("--task", metavar="NAME", help="Use this task's recipe and names.")
]
RecipeReference = Annotated[
    str | None,
    typer.Option("--recipe", metavar="NAME", help="A recipe or a TOML file: the task's, or auto."),
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a value of the recipe. Repeat it."),
]
Taxa = Annotated[
    Path | None, typer.Option("--taxa", metavar="CSV", help="The names behind the labels.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def parse(settings: list[str] | None) -> dict[str, Any]:
    from speciesid.training.recipes import parse_setting

    return dict(map(parse_setting, settings or ()))


def exit_if_unreadable(unreadable: dict[str, str]) -> None:
    for path, reason in unreadable.items():
        say(f"Could not read {path}: {reason}")
    if unreadable:
        raise typer.Exit(1)


def photos_in(paths: list[Path]) -> list[Path]:
    from speciesid.images.find import find_photos

    if not (photos := find_photos(paths)):
        raise SpeciesIdError(f"There are no photos in {some(paths)}.")
    return list(map(Path, photos))


def open_identifier(
    task: str | None,
    model: str | None,
    device: str,
    quality: Effort = Effort.standard,
    crop: bool = True,
) -> "Identifier":
    from speciesid.api.loading import is_task, stored_model, task_model
    from speciesid.inference.identifier import Identifier

    if task and not model:
        if not is_task(task) and Path(task, "config.json").exists():
            raise SpeciesIdError(f"{task!r} is a model folder, not a task. Give it to --model.")
        found, known = task_model(task, device)
    elif model and not task:
        if is_task(model) and not Path(model).exists():
            raise SpeciesIdError(f"{model!r} is a task, not a model folder. Use --task {model}.")
        found, known = stored_model(model), None
    else:
        raise SpeciesIdError(
            "Give either --task NAME or --model REF. `speciesid tasks` lists the tasks."
        )
    return Identifier(found, device, quality=quality.value, crop=crop, task=known)
