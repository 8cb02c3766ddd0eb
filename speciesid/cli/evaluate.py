import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from speciesid.cli import options


@click.command(short_help="Measure a model on labelled photos.")
@options.datasets
@options.task
@options.model
@options.as_json
@options.path("--plots", metavar="DIR", help="Draw confusion, coverage and training curves here.")
@options.threshold
@options.quality
@options.crop
@options.device
def evaluate(
    data: Sequence[Path], as_json: bool, plots: Path | None, threshold: float | None, **opening: Any
) -> None:
    """Measure a model on DATA, in any form that `speciesid finetune` reads."""
    from speciesid.api import evaluating
    from speciesid.reports.metrics import full_report

    identifier = options.open_identifier(**opening)
    result = evaluating.evaluate(identifier, *data, threshold=threshold, plots=plots)
    print(json.dumps(result.to_dict()) if as_json else full_report(result).rstrip())
    options.exit_if_unreadable(result.unreadable)
