"""Pictures of a confusion matrix, of coverage and of training curves."""

import warnings
from collections.abc import Sequence
from itertools import count, pairwise
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from speciesid.errors import writing
from speciesid.evaluation.metrics import Evaluation
from speciesid.media.find import DRAWN
from speciesid.models.config import Epoch
from speciesid.progress import log, printable

_MOST_NAMED = 40


def write_plots(result: Evaluation, history: Sequence[Epoch], folder: Path, kind: str) -> None:
    _save(confusion_figure(result), folder, "confusion", kind)
    _save(coverage_figure(result), folder, "coverage", kind)
    if history:
        _save(curves_figure(history), folder, "training", kind)
    else:
        log.warning("This model was not trained in epochs, so it has no training curves.")


def confusion_figure(result: Evaluation) -> Figure:
    """Where names for every class would not fit, the most confused get a panel of their own."""
    labels = list(dict.fromkeys([*result.per_class, *(c.predicted for c in result.confusions)]))
    position = {label: i for i, label in enumerate(labels)}
    matrix = np.zeros((len(labels), len(labels)), int)
    for label, scores in result.per_class.items():
        matrix[position[label], position[label]] = round(scores.recall * scores.images)
    for confusion in result.confusions:
        matrix[position[confusion.true], position[confusion.predicted]] = confusion.images
    title = f"Top-1 {result.accuracy:.1%} on {result.images:,} photos"
    if len(labels) <= _MOST_NAMED:
        side = 5 + 0.2 * len(labels)
        figure = Figure((side, side), layout="constrained")
        _draw_named(figure.subplots(), matrix, labels, list(range(len(labels))), title)
        return figure
    figure = Figure((20, 12), layout="constrained")
    overview, detail = figure.subplots(1, 2, width_ratios=(2, 3))
    rows, columns = matrix.nonzero()
    wrong = rows != columns
    overview.scatter(columns[~wrong], rows[~wrong], s=3, color="tab:blue", label="right")
    overview.scatter(
        columns[wrong], rows[wrong], s=14 * matrix[rows, columns][wrong], c="tab:red", label="wrong"
    )
    overview.set(title=f"{title}, {len(labels)} classes", xlabel="Predicted", ylabel="True")
    overview.set(aspect=1, xlim=(-1, len(labels)), ylim=(len(result.per_class), -1))
    overview.legend(loc="upper center", bbox_to_anchor=(0.5, -0.08), ncols=2)
    confused = [position[name] for c in result.confusions for name in (c.true, c.predicted)]
    shown = list(dict.fromkeys([*confused, *range(len(labels))]))[:_MOST_NAMED]
    _draw_named(detail, matrix, labels, shown, "The most confused classes")
    return figure


def _draw_named(
    axes: Axes, matrix: np.ndarray, labels: list[str], shown: list[int], title: str
) -> None:
    rows = [i for i in shown if matrix[i, shown].any()]  # The others are only wrong answers.
    shown = list(dict.fromkeys([*rows, *shown]))
    counts = matrix[np.ix_(rows, shown)]
    shares = counts / matrix.sum(axis=1)[rows, None]
    # Mistakes are red and right answers blue, each as dark as its share of the true class.
    signed = np.where(np.eye(len(rows), len(shown), dtype=bool), shares, -shares)
    axes.imshow(signed, cmap="RdBu", vmin=-1, vmax=1)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    names = [printable(labels[i])[:40] for i in shown]
    axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(rows)), names[: len(rows)], parse_math=False)
    axes.set(title=title, xlabel="Predicted", ylabel="True")


def coverage_figure(result: Evaluation) -> Figure:
    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots()
    points = [
        (c.named, c.precision, c.threshold) for c in result.coverage if c.named and c.precision
    ]
    axes.plot([point[0] for point in points], [point[1] for point in points], ".-")
    for named, precision, threshold in points:
        weight = "bold" if threshold == result.answers.threshold else "normal"
        axes.annotate(f" {threshold:g}", (named, precision), fontweight=weight)
    axes.set(xlabel="Share named", ylabel="Share of names that are right", title="By threshold")
    return figure


def curves_figure(history: Sequence[Epoch]) -> Figure:
    figure = Figure((11, 4.5), layout="constrained")
    epochs = range(1, len(history) + 1)
    for axes, key in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for prefix, name in ("", "training"), ("valid_", "validation"):
            if getattr(history[0], prefix + key) is not None:
                axes.plot(epochs, [getattr(row, prefix + key) for row in history], ".-", label=name)
        for epoch, (before, after) in enumerate(pairwise(history), 1):
            if before.phase != after.phase:
                axes.axvline(epoch + 0.5, color="grey", linestyle=":")
        axes.set(xlabel="Epoch", ylabel=key.capitalize())
        axes.xaxis.get_major_locator().set_params(integer=True)
        axes.legend()
    return figure


def _save(figure: Figure, folder: Path, name: str, kind: str) -> None:
    """Earlier pictures are kept: a later one gets a number."""
    paths = (folder / (f"{name}-{n}.{kind}" if n > 1 else f"{name}.{kind}") for n in count(1))
    path = next(path for path in paths if not path.exists())
    with warnings.catch_warnings(), writing(path):
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(path, dpi=110, metadata={"Comment": DRAWN} if kind == "png" else None)
    log.info(f"Wrote {path}.")
