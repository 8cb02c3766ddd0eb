"""Results in another format, without naming the photos again."""

import io
from dataclasses import replace
from functools import partial
from pathlib import Path

from speciesid.api import PathLike
from speciesid.api.known import classes_behind
from speciesid.errors import SpeciesIdError
from speciesid.inference.prediction import Prediction
from speciesid.progress import say
from speciesid.reports.formats import WRITERS, choose_format
from speciesid.reports.layout import Layout
from speciesid.reports.records import read_results
from speciesid.reports.review.verdicts import read_verdicts, reviewed
from speciesid.store.atomic import atomic_file
from speciesid.surveys.journal import is_unfinished, journal_path
from speciesid.taxa.taxon import LINEAGE, Taxon, taxa_by_name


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
    top_k, placed, known, first = 1, False, dict[str, Taxon](), None
    for p in read_results(source):  # A first pass also finds any damage before writing starts.
        top_k, placed = max(top_k, len(p.candidates)), placed or p.latitude is not None
        first = first or p
        if p.name and p.rank and p.scientific_name == p.name and p.name not in known:
            lineage = {field: getattr(p, field) for field in LINEAGE}
            known[p.name] = Taxon(p.name, p.name, p.common_name, p.rank, **lineage)
    known |= taxa_by_name(classes_behind(first) if first else ())
    verdicts = read_verdicts(Path(corrections).expanduser(), known) if corrections else {}
    again = partial(read_results, source, quiet=True)
    unjudged = (replace(p, verdict=None) for p in again()) if verdicts else ()
    checked = sum(bool(p.verdict) for p in reviewed(unjudged, verdicts))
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
    layout = Layout(
        top_k=top_k, to_file=True, coordinates=coordinates, root=base, is_root_given=bool(root)
    )
    predictions = reviewed((_with_lineage(p, known) for p in again()), verdicts)
    if not coordinates:
        predictions = (replace(p, latitude=None, longitude=None) for p in predictions)
    with atomic_file(target) as file:
        out = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        WRITERS[format](predictions, out, layout)
        out.detach()


def _with_lineage(p: Prediction, known: dict[str, Taxon]) -> Prediction:
    """Records of version 0.3.0 have none."""
    if not p.name or p.scientific_name or not (taxon := known.get(p.name)):
        return p
    common = p.common_name or taxon.common_name
    return replace(p, scientific_name=taxon.scientific_name, common_name=common, **taxon.lineage())
