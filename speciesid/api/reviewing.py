"""From a result file to a page on which to check it."""

from pathlib import Path

from speciesid.api import PathLike
from speciesid.api.loading import find_model
from speciesid.errors import DataError
from speciesid.extend.registry import registry
from speciesid.progress import say
from speciesid.reports.records import read_results
from speciesid.reports.review.page import write_page
from speciesid.store.installed import installed_tasks
from speciesid.surveys.journal import is_unfinished
from speciesid.taxa.taxon import Taxon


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
    task = (predictions[0].model or "").rpartition("@")[0]
    # The task's classes are offered as corrections, unless that means a download or training.
    known = registry().tasks.items.get(task)
    if not model and (task in installed_tasks() or (known and isinstance(known.model, Path))):
        model = task
    taxa: tuple[Taxon, ...] = find_model(model, "auto")[0].config.taxa if model else ()
    return write_page(predictions, source.name, taxa, bases, folder)
