"""An evaluation in words and tables."""

from speciesid.errors import some
from speciesid.evaluation.metrics import Evaluation, Scores
from speciesid.formats.table import format_table
from speciesid.progress import printable

_MOST_CLASSES, _MOST_PAIRS = 20, 10


def accuracy_line(result: Evaluation) -> str:
    low, high = result.accuracy_interval
    text = (
        f"top-1 {result.accuracy:.1%} (95% interval {low:.1%} to {high:.1%}), "
        f"top-5 {result.top5_accuracy:.1%}, loss {result.loss:.3f}, "
        f"on {result.images:,} photos of {len(result.per_class)} classes"
    )
    if result.training_images:
        text += f"\nFlattered: {result.training_images:,} of the photos are training photos"
    if missing := result.missing_classes:
        text += (
            f"\nUnlisted, and not in those figures: {sum(missing.values()):,} photos of "
            f"{len(missing)} classes that the model lacks ({some(missing)})"
        )
    return printable(text)


def score_cells(scores: Scores) -> list[str]:
    return [f"{value:.3f}" for value in (scores.precision, scores.recall, scores.f1)]


def _coverage_table(result: Evaluation) -> str:
    header = ["Threshold", "Named", "Names right", "Named to species", "Species right"]
    header += ["Unlisted named", "Unlisted to species"]
    rows = []
    for row in result.coverage:
        threshold, *shares = vars(row).values()
        mark = " (in use)" if row == result.answers else ""
        rows.append([f"{threshold:g}{mark}", *("" if s is None else f"{s:.1%}" for s in shares)])
    return format_table(header, rows) + f"Calibration error: {result.calibration_error:.3f}\n"


def full_report(result: Evaluation) -> str:
    worst = sorted(result.per_class.items(), key=lambda item: item[1].f1)
    rows = [
        [label, *score_cells(scores), str(scores.images)]
        for label, scores in (("Macro average", result.macro), *worst[:_MOST_CLASSES])
    ]
    table = format_table(["Class", "Precision", "Recall", "F1", "Photos"], rows)
    if len(worst) > _MOST_CLASSES:
        table += f"These are the {_MOST_CLASSES} classes with the lowest F1. --json has all.\n"
    parts = [accuracy_line(result) + "\n", _coverage_table(result), table]
    if pairs := [[c.true, c.predicted, str(c.images)] for c in result.confusions[:_MOST_PAIRS]]:
        parts.append(format_table(["Most confused", "Taken for", "Photos"], pairs))
    return "\n".join(parts)
