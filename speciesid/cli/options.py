"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speciesid.errors import SpeciesIdError

if TYPE_CHECKING:
    from speciesid.inference.identifier import Identifier

Data = Annotated[
    Path,
    typer.Argument(help="A folder per class, with or without train, valid and test folders."),
]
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


def open_identifier(task: str | None, model: str | None, device: str) -> "Identifier":
    from speciesid.api import load_model, load_task
    from speciesid.extend.registry import registry

    if task and not model:
        return load_task(task, device)
    if model and not task:
        if model in registry().tasks.items and not Path(model).exists():
            raise SpeciesIdError(f"{model!r} is a task, not a model folder. Use --task {model}.")
        return load_model(model, device)
    raise SpeciesIdError(
        "Give either --task NAME or --model REF. `speciesid tasks` lists the tasks."
    )
