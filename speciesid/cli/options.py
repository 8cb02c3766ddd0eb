"""Options that several commands share, and what is done with them."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

import speciesid
from speciesid.errors import SpeciesIdError
from speciesid.progress import log

if TYPE_CHECKING:
    from speciesid.identifier import Identifier


def _named(kind: str) -> Callable[[str], list[str]]:
    """What the shell completes an option with."""

    def complete(incomplete: str) -> list[str]:
        from speciesid.models.installed import installed_tasks
        from speciesid.plugin.registry import registry

        names = [*getattr(registry(), kind).items, *(installed_tasks() if kind == "tasks" else ())]
        return sorted({name for name in names if name.startswith(incomplete)})

    return complete


def option(metavar: str, help: str, *names: str, among: str | None = None) -> Any:
    """`among` names the catalogue of the registry that has its values."""
    return Option(
        *names, metavar=metavar, help=help, autocompletion=_named(among) if among else None
    )


def flag(name: str, help: str) -> Any:
    return Option(name, help=help)


# Paths stay text, since a Path would mangle a URL, and typer would refuse an unreadable photo.
Text = str | None
Texts = list[str] | None
PhotoPaths = Annotated[list[str], Argument(metavar="PATHS...")]
Datasets = Annotated[list[str], Argument(metavar="DATA...")]
Results = Annotated[str, Argument(metavar="RESULTS")]
FormatName = Annotated[
    Text,
    option(
        "NAME",
        "table, csv, xlsx, jsonl, xmp, folders, megadetector, darwin-core, camtrap-dp "
        "or a plugin's.",
        among="formats",
    ),
]
Detect = Annotated[bool, flag("--detect", "Find every animal, person and vehicle.")]
Events = Annotated[float | None, option("SECONDS", "Join frames at most this far apart in time.")]
Link = Annotated[bool, flag("--link", "For folders: link to the photos, and do not copy.")]
Deployments = Annotated[Text, option("CSV", "For camtrap-dp: where and when the cameras stood.")]
Project = Annotated[Text, option("TOML", "For camtrap-dp: the project's title, design and people.")]
Overwrite = Annotated[bool, flag("--overwrite", "Replace what is already there.")]
Coordinates = Annotated[bool, flag("--coordinates", "Include where the photos were taken.")]
Where = Annotated[Text, option("LAT,LON", "Where the photos were taken, in place of their GPS.")]
NoLocation = Annotated[bool, flag("--no-location", "Do not weigh species by place and date.")]
Language = Annotated[Text, option("CODE", "The language of common names, such as de.")]
Root = Annotated[Text, option("DIR", "Paths in other programs' formats start from here.")]
QualityName = Annotated[
    Literal["standard", "best"], Option(help="best is slower, and right more often.")
]
Crop = Annotated[bool, Option(help="Look closer at a small subject.")]
Threshold = Annotated[
    float | None, option("P", "The confidence a name needs: the model's, or 0 to name all.")
]
TaskName = Annotated[Text, option("NAME", "A task from `speciesid tasks`.", among="tasks")]
ModelRef = Annotated[Text, option("REF", "A model folder, or hf:owner/name@revision.")]
Device = Annotated[str, option("NAME", "auto, cpu, cuda, cuda:N, mps, or torch-cpu (plain fp32).")]
TrainingTask = Annotated[Text, option("NAME", "Use this task's recipe and names.", among="tasks")]
RecipeName = Annotated[
    Text, option("NAME", "A recipe or a TOML file: the task's, or auto.", among="recipes")
]
Settings = Annotated[
    Texts, option("KEY=VALUE", "Change a value of the recipe. Repeat it.", "--set")
]
TaxaFile = Annotated[Text, option("CSV", "The names behind the labels.")]
AsJson = Annotated[bool, flag("--json", "Print JSON.")]


def parse_settings(settings: Iterable[str] | None) -> dict[str, Any]:
    from speciesid.training.recipes import parse_setting

    return dict(map(parse_setting, settings or ()))


def location_from(location: Text, no_location: bool) -> str | Literal[False] | None:
    if no_location and location is not None:
        raise SpeciesIdError("Give either --location or --no-location.")
    return False if no_location else location


def exit_if_unreadable(unreadable: dict[str, str]) -> None:
    for path, reason in unreadable.items():
        log.error(f"Could not read {path}: {reason}")
    if unreadable:
        sys.exit(1)


def open_model(task: Text, model: Text, **settings: Any) -> "Identifier":
    return speciesid.load(model_reference(task, model), **settings)


def model_reference(task: Text, model: Text) -> str | Path:
    """`load` takes either, so this tells a user who has mixed them up."""
    from speciesid.models.installed import check_task_name, is_task

    if task and not model:
        if not is_task(task) and Path(task, "config.json").exists():
            raise SpeciesIdError(f"{task!r} is a model folder, not a task. Give it to --model.")
        check_task_name(task)
        return task
    if model and not task:
        if is_task(model) and not Path(model).exists():
            raise SpeciesIdError(f"{model!r} is a task, not a model folder. Use --task {model}.")
        return model if model.startswith("hf:") else Path(model)
    raise SpeciesIdError(
        "Give either --task NAME or --model REF. `speciesid tasks` lists the tasks."
    )
