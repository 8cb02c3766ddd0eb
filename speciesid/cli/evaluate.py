import json
from pathlib import Path
from typing import Annotated

import typer

from speciesid.cli import options


def evaluate(
    data: options.Datasets,
    task: options.TaskName = None,
    model: options.ModelReference = None,
    as_json: options.Json = False,
    plots: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Draw confusion, coverage and training curves here."),
    ] = None,
    threshold: options.Threshold = None,
    quality: options.Quality = options.Effort.standard,
    crop: options.Crop = True,
    device: options.Device = "auto",
) -> None:
    """Measure a model on labelled photos."""
    from speciesid.api import evaluating
    from speciesid.reports.metrics import full_report

    identifier = options.open_identifier(task, model, device, quality, crop)
    result = evaluating.evaluate(identifier, *data, threshold=threshold, plots=plots)
    print(json.dumps(result.to_dict()) if as_json else full_report(result).rstrip())
    options.exit_if_unreadable(result.unreadable)
