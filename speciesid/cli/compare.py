import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from speciesid.cli import options

if TYPE_CHECKING:
    from speciesid.api.comparing import Comparison

_HEADER = ("Variant", "Top-1", "95% interval", "Precision", "Recall", "F1")
_COST_HEADER = ("Parameters", "MACs", "Latency", "Model")


@click.command(short_help="Train variants of a recipe, and set them side by side.")
@click.argument("data", type=options.PATH)
@options.text(
    "--variant",
    "-v",
    multiple=True,
    required=True,
    metavar="SETTINGS",
    help="KEY=VALUE pairs. Repeat it.",
)
@options.text(
    "--cross", multiple=True, metavar="SETTINGS", help="Train every variant with each of these."
)
@options.training_task
@options.recipe
@options.settings
@options.taxa
@options.path("--out", metavar="DIR", help="Keep the models here, so a rerun resumes.")
@options.as_json
@options.device
def compare(
    variant: Sequence[str],
    cross: Sequence[str],
    settings: Sequence[str],
    as_json: bool,
    **given: Any,
) -> None:
    """Train variants of a recipe on one split, and set them side by side."""
    from speciesid.api import comparing
    from speciesid.reports.table import format_table

    names = [f"{one} {other}".strip() for one in variant for other in cross or [""]]
    variants = {name or "(unchanged)": options.parse([*settings, *_pairs(name)]) for name in names}
    results = []
    try:
        for result in comparing.compare(variants=variants, **given):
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
