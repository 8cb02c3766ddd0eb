"""Results in another format, without naming the photos again."""

import pickle
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from speciesid.batch.journal import is_unfinished, journal_path
from speciesid.errors import SpeciesIdError, writing
from speciesid.files import (
    PathLike,
    atomic_file,
    drop_earlier_results,
    filling,
    has_contents,
    local_path,
)
from speciesid.formats import choose_format, read_results, write_results
from speciesid.formats.corrections import read_verdicts, reviewed
from speciesid.models.tasks import classes_behind
from speciesid.plugin.contracts import Layout
from speciesid.progress import log
from speciesid.records import Prediction
from speciesid.spreadsheet import TableLike, table_file
from speciesid.taxonomy.taxon import LINEAGE, Taxon, taxa_by_name


def convert(
    results: PathLike,
    output: PathLike,
    *,
    format: str | None = None,
    root: PathLike | None = None,
    corrections: "TableLike | None" = None,
    coordinates: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a result file, such as JSONL or CSV, in another format."""
    source, target = local_path(results), local_path(output)
    chosen = choose_format(format, target)
    if is_unfinished(source):
        raise SpeciesIdError(
            f"The run that writes {source} has not finished. Run its command again, or delete "
            f"{journal_path(source)} to use the results so far."
        )
    with tempfile.TemporaryFile() as spool:
        count, top_k, placed, known = 0, 1, False, dict[str, Taxon]()
        for p in read_results(source):  # A first pass finds any damage before writing starts.
            with writing(tempfile.gettempdir()):
                pickle.dump(p, spool)
            count += 1
            top_k, placed = max(top_k, len(p.candidates)), placed or p.latitude is not None
            if p.name and p.rank and p.scientific_name == p.name and p.name not in known:
                lineage = {field: getattr(p, field) for field in LINEAGE}
                known[p.name] = Taxon(p.name, p.name, p.common_name, p.rank, **lineage)

        def again() -> Iterator[Prediction]:
            spool.seek(0)
            return (pickle.load(spool) for _ in range(count))

        known |= taxa_by_name(classes_behind(next(again())) if count else ())
        verdicts = (
            read_verdicts(table := table_file(corrections), known)
            if corrections is not None
            else {}
        )
        if corrections is not None:
            unjudged = (replace(p, verdict=None) for p in again())
            if not (checked := sum(bool(p.verdict) for p in reviewed(unjudged, verdicts))):
                raise SpeciesIdError(f"{table} is about none of the photos in {source}.")
            log.info(f"Records with a verdict from the review: {checked:,}.")
        if coordinates and not placed:
            raise SpeciesIdError(f"{source} has no coordinates. Give --coordinates to predict.")
        inputs = [source, *([table] if verdicts and isinstance(table, Path) else [])]
        is_special = not target.is_file() and not target.is_dir()
        if target.exists() and (is_special or any(map(target.samefile, inputs))):
            raise SpeciesIdError(f"Cannot replace {target}. Write to a new file.")
        if (target.is_file() or has_contents(target)) and not overwrite:
            raise SpeciesIdError(f"{target} exists. Pass --overwrite to replace it.")
        base = local_path(root) if root else None
        layout = Layout(
            top_k=top_k, to_file=True, coordinates=coordinates, root=base, is_root_given=bool(root)
        )
        records = reviewed((_with_lineage(p, known) for p in again()), verdicts)
        if not coordinates:
            records = (replace(p, latitude=None, longitude=None) for p in records)
        with filling(target) if chosen.kind == "folder" else atomic_file(target) as out:
            write_results(chosen, records, out, layout)
            if isinstance(out, Path):
                drop_earlier_results(out, target)


def _with_lineage(p: Prediction, known: dict[str, Taxon]) -> Prediction:
    """Records of version 0.3.0 have none."""
    if not p.name or p.scientific_name or not (taxon := known.get(p.name)):
        return p
    common = p.common_name or taxon.common_name
    return replace(p, scientific_name=taxon.scientific_name, common_name=common, **taxon.lineage())
