import json
from typing import TYPE_CHECKING, Annotated

import typer

from speciesid.cli.options import Data, Device, ModelReference, TaskName, open_identifier
from speciesid.errors import some
from speciesid.progress import printable, say

if TYPE_CHECKING:
    from speciesid.training.evaluation import Evaluation


def evaluate(
    data: Data,
    task: TaskName = None,
    model: ModelReference = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    device: Device = "auto",
) -> None:
    """Measure a model's accuracy on labelled photos."""
    from speciesid import api

    result = api.evaluate(open_identifier(task, model, device), data)
    print(json.dumps(result.to_dict()) if as_json else summary(result))
    exit_if_unreadable(result.unreadable)


def summary(result: "Evaluation") -> str:
    text = (
        f"top-1 {result.accuracy:.1%}, top-5 {result.top5_accuracy:.1%} "
        f"on {result.images:,} photos of {result.classes} classes"
    )
    if missing := result.missing_classes:
        text += (
            f"\nNot scored: {sum(missing.values()):,} photos of {len(missing)} classes "
            f"that the model lacks ({some(missing)})"
        )
    return printable(text)


def exit_if_unreadable(unreadable: dict[str, str]) -> None:
    for path, reason in unreadable.items():
        say(f"Could not read {path}: {reason}")
    if unreadable:
        raise typer.Exit(1)
