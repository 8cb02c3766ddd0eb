"""Measuring a model on labelled photos."""

import tempfile
from pathlib import Path

from speciesid.api import PathLike
from speciesid.api.loading import load
from speciesid.inference.identifier import Identifier
from speciesid.progress import say
from speciesid.training.dataset import most_held_out, read_datasets
from speciesid.training.evaluation import Evaluation, evaluate_samples


def evaluate(
    model: Identifier | PathLike,
    data: PathLike,
    *more: PathLike,
    threshold: float | None = None,
    plots: PathLike | None = None,
) -> Evaluation:
    """Score a model. Of data with splits, the most held-out one is used."""
    identifier = model if isinstance(model, Identifier) else load(model)
    if plots:
        (plots := Path(plots).expanduser()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        chosen = []
        for samples in read_datasets([data, *more], Path(scratch)):
            if split := samples[-1].split:
                say(f"Scoring the {split} split.")
            chosen += most_held_out(samples)
        result = evaluate_samples(identifier, chosen, threshold)
    if plots:
        from speciesid.reports.plots import write_plots

        write_plots(result, identifier.training.get("history", []), Path(plots))
    return result
