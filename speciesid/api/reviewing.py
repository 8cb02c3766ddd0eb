"""From a result file to a page on which to check it."""

from pathlib import Path

from speciesid.api import PathLike
from speciesid.api.known import classes_behind
from speciesid.api.loading import find_model
from speciesid.errors import DataError
from speciesid.progress import say
from speciesid.reports.records import read_results
from speciesid.reports.review.page import write_page
from speciesid.surveys.journal import is_unfinished


def review(
    results: PathLike,
    out: PathLike | None = None,
    *,
    model: PathLike | None = None,
    root: PathLike | None = None,
) -> Path:
    """Make the review page for a JSONL or CSV result file, and give its path."""
    source = Path(results).expanduser()
    predictions = list(read_results(source))
    if not predictions:
        raise DataError(f"{source} holds no results.")
    if is_unfinished(source):
        say(f"The run that writes {source} has not finished, so some photos are missing.")
    folder = Path(out).expanduser() if out else source.with_name(f"{source.stem}-review")
    bases = [Path(root).expanduser()] if root else [Path(), source.parent]
    taxa = find_model(model, "auto")[0].config.taxa if model else classes_behind(predictions[0])
    return write_page(predictions, source.name, taxa, bases, folder)
