"""Results in another format, without naming the photos again."""

import io
from dataclasses import replace
from pathlib import Path

from speciesid.api import PathLike
from speciesid.errors import SpeciesIdError
from speciesid.progress import say
from speciesid.reports.formats import WRITERS, choose_format
from speciesid.reports.layout import Layout
from speciesid.reports.records import read_results
from speciesid.reports.review.verdicts import read_verdicts, reviewed
from speciesid.store.atomic import atomic_file
from speciesid.surveys.journal import is_unfinished, journal_path


def convert(
    results: PathLike,
    output: PathLike,
    *,
    format: str | None = None,
    root: PathLike | None = None,
    corrections: PathLike | None = None,
    coordinates: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a JSONL or CSV result file in another format."""
    source, target = Path(results).expanduser(), Path(output).expanduser()
    format = choose_format(format, target)
    if is_unfinished(source):
        raise SpeciesIdError(
            f"The run that writes {source} has not finished. Run its command again, or delete "
            f"{journal_path(source)} to use the results so far."
        )
    verdicts = read_verdicts(Path(corrections).expanduser()) if corrections else {}
    top_k, placed, checked = 1, False, 0
    for p in read_results(source):  # A first pass also finds any damage before writing starts.
        top_k, placed = max(top_k, len(p.candidates)), placed or p.latitude is not None
        checked += reviewed(p, verdicts) is not p
    if corrections and not checked:
        raise SpeciesIdError(f"{corrections} is about none of the photos in {source}.")
    if corrections:
        say(f"Records with a verdict from the review: {checked:,}.")
    if coordinates and not placed:
        raise SpeciesIdError(f"{source} has no coordinates. Give --coordinates to predict.")
    inputs = [source, *([Path(corrections).expanduser()] if corrections else [])]
    if target.exists() and (any(map(target.samefile, inputs)) or not target.is_file()):
        raise SpeciesIdError(f"Cannot replace {target}. Write to a new file.")
    if target.exists() and not overwrite:
        raise SpeciesIdError(f"{target} exists. Pass --overwrite to replace it.")
    base = Path(root).expanduser() if root else None
    layout = Layout(top_k=top_k, to_file=True, coordinates=coordinates, root=base)
    predictions = (reviewed(p, verdicts) for p in read_results(source))
    if not coordinates:
        predictions = (replace(p, latitude=None, longitude=None) for p in predictions)
    with atomic_file(target) as file:
        out = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        WRITERS[format](predictions, out, layout)
        out.detach()
