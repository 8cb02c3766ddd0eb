"""Results in another format, without naming the photos again."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from speciesid.batch.journal import is_unfinished, journal_path
from speciesid.errors import SpeciesIdError, some, writing
from speciesid.files import (
    PathLike,
    atomic_file,
    drop_earlier_results,
    filling,
    has_contents,
    local_path,
)
from speciesid.formats import choose_format, format_options, read_results, write_results
from speciesid.formats.corrections import FILE_NAME, Verdicts, read_rows
from speciesid.formats.moved import where_they_are
from speciesid.formats.names import Names
from speciesid.pipeline.events import as_events, checked_gap, once_each
from speciesid.plugin.contracts import Layout
from speciesid.plugin.registry import registry
from speciesid.progress import log
from speciesid.records import Candidate, Prediction
from speciesid.spreadsheet import TableLike, table_files
from speciesid.taxonomy.taxon import Taxon


def convert(
    results: PathLike,
    output: PathLike | None = None,
    *,
    format: str | None = None,
    root: PathLike | None = None,
    corrections: "TableLike | Iterable[TableLike] | None" = None,
    language: str | None = None,
    events: float | None = None,
    link: bool = False,
    deployments: "TableLike | None" = None,
    project: PathLike | None = None,
    coordinates: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a result file, such as JSONL or CSV, in another format."""
    source, target = local_path(results), local_path(output) if output else None
    chosen, gap = choose_format(format, target), checked_gap(events)
    if not target and chosen.kind != "sidecars":
        raise SpeciesIdError("Say where to write, with -o PATH.")
    more = format_options(chosen, link, deployments, project)
    if is_unfinished(source):
        raise SpeciesIdError(
            f"The run that writes {source} has not finished. Run its command again, or delete "
            f"{journal_path(source)} to use the results so far."
        )
    with tempfile.TemporaryFile() as spool:
        count, top_k, placed = 0, 1, False
        for p in read_results(source):  # A first pass finds any damage before writing starts.
            with writing(tempfile.gettempdir()):
                pickle.dump(p, spool)
            count += 1
            top_k, placed = max(top_k, len(p.candidates)), placed or p.latitude is not None

        def again() -> Iterator[Prediction]:
            spool.seek(0)
            return (pickle.load(spool) for _ in range(count))

        names, tables = Names(again(), language=language), table_files(corrections)
        verdicts = Verdicts((row for table in tables for row in read_rows(table)), names)
        if tables:
            unjudged = (replace(p, verdict=None) for p in again())
            checked = sum(bool(p.verdict) for p in verdicts.applied(unjudged))
            verdicts.report()
            if not checked:
                raise SpeciesIdError(f"{some(tables)} is about none of the photos in {source}.")
            log.info(f"Records with a verdict from the review: {checked:,}.")
        elif (beside := source.with_name(FILE_NAME)).exists() and not any(
            p.verdict for p in again()
        ):
            log.warning(f"The verdicts in {beside} are applied only with --corrections.")
        if coordinates and not placed and deployments is None:
            raise SpeciesIdError(f"{source} has no coordinates. Give --coordinates to predict.")
        if target and not chosen.is_in_place:
            _check_replaceable(target, [source, *tables], overwrite)
        base = local_path(root) if root else None
        layout = Layout(
            top_k=top_k,
            to_file=True,
            coordinates=coordinates,
            root=base,
            is_root_given=bool(root),
            **more,
        )
        records = verdicts.applied(_with_lineage(p, names.of_model) for p in again())
        if language:
            records = (
                _translated(p, registry().languages.names(names.language), names.of_model)
                for p in records
            )
        if not coordinates:
            records = (replace(p, latitude=None, longitude=None) for p in records)
        if gap is not None:
            records = as_events(records, gap)
        if tables:
            records = once_each(records)
        if chosen.is_in_place:
            if chosen.kind == "tree" or not target:  # These touch the photos' own folders.
                folders = [Path(), source.parent, *filter(None, [base])]
                records = iter(where_they_are(list(records), folders))
            return write_results(chosen, records, target, layout)
        assert target
        with filling(target) if chosen.kind == "folder" else atomic_file(target) as out:
            write_results(chosen, records, out, layout)
            if isinstance(out, Path):
                drop_earlier_results(out, target)


def _check_replaceable(target: Path, inputs: Iterable[object], overwrite: bool) -> None:
    is_special = not target.is_file() and not target.is_dir()
    files = (each for each in inputs if isinstance(each, Path))
    if target.exists() and (is_special or any(map(target.samefile, files))):
        raise SpeciesIdError(f"Cannot replace {target}. Write to a new file.")
    if (target.is_file() or has_contents(target)) and not overwrite:
        raise SpeciesIdError(f"{target} exists. Pass --overwrite to replace it.")


def _with_lineage(p: Prediction, known: dict[str, Taxon]) -> Prediction:
    """Records of version 0.3.0 have none."""
    if not p.name or p.scientific_name or not (taxon := known.get(p.name)):
        return p
    common = p.common_name or taxon.common_name
    return replace(p, scientific_name=taxon.scientific_name, common_name=common, **taxon.lineage())


def _translated(p: Prediction, names: Mapping[str, str], known: dict[str, Taxon]) -> Prediction:
    def common(answer: Prediction | Candidate) -> str | None:
        own = known.get(answer.name or "", answer)
        return names.get(own.scientific_name or "", own.common_name)

    candidates = tuple(replace(each, common_name=common(each)) for each in p.candidates)
    return replace(p, common_name=common(p), candidates=candidates)
