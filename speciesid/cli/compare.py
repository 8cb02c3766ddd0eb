import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speciesid.cli import options

if TYPE_CHECKING:
    from speciesid.api.comparing import Comparison

_HEADER = ("Variant", "Top-1", "95% interval", "Precision", "Recall", "F1")
_COST_HEADER = ("Parameters", "MACs", "Latency", "Model")


def compare(
    data: options.Data,
    variant: Annotated[
        list[str],
        typer.Option("--variant", "-v", metavar="SETTINGS", help="KEY=VALUE pairs. Repeat it."),
    ],
    cross: Annotated[
        list[str] | None,
        typer.Option(metavar="SETTINGS", help="Train every variant once with each of these."),
    ] = None,
    task: options.TrainingTask = None,
    recipe: options.RecipeReference = None,
    settings: options.Settings = None,
    taxa: options.Taxa = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the models here, so a rerun resumes.")
    ] = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
) -> None:
    """Train variants of a recipe on one split, and set them side by side."""
    from speciesid.api import comparing
    from speciesid.reports.table import format_table

    names = [f"{one} {other}".strip() for one in variant for other in cross or [""]]
    variants = {
        name or "(unchanged)": options.parse([*(settings or ()), *_pairs(name)]) for name in names
    }
    results = []
    try:
        for result in comparing.compare(
            data, variants, out=out, task=task, recipe=recipe, taxa=taxa, device=device
        ):
            results.append(result)
    finally:  # Variants that finished are shown even if a later one does not.
        if results and as_json:
            print(json.dumps([asdict(result) for result in results], default=str))
        elif results:
            print(format_table(_HEADER + _COST_HEADER, [_row(r) for r in results]), end="")
    options.exit_if_unreadable(results[0].unreadable)


def _pairs(text: str) -> list[str]:
    """Split before each KEY= that is not inside a TOML table."""
    return re.split(r"\s+(?=[\w.]+=)(?![^{]*\})", text) if text else []


def _row(result: "Comparison") -> list[str]:
    from speciesid.reports.metrics import score_cells

    test, cost = result.test, result.cost
    return [
        result.variant,
        f"{test.accuracy:.1%}",
        "{:.1%} to {:.1%}".format(*test.accuracy_interval),
        *score_cells(test.macro),
        f"{cost.parameters:,}",
        f"{cost.multiply_accumulates / 1e6:,.1f} M",
        f"{cost.latency_ms:.1f} ms",
        str(result.folder or ""),
    ]
