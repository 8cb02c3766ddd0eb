"""speciesid's own records, to and from JSONL and CSV."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from speciesid.errors import DataError
from speciesid.images.box import Box, checked_box
from speciesid.inference.prediction import Prediction
from speciesid.reports.layout import Layout, Out
from speciesid.spreadsheet import Table, as_text, is_workbook
from speciesid.taxa.taxon import LINEAGE

_FIRST = ("path", "status", "name", "common_name", "current_name", "rank", "confidence", "error")
_CANDIDATE = ("label", "name", "common_name", "probability")
_BOX = tuple(f"box_{name}" for name in Box._fields)
_LAST = (
    "reason",
    "warnings",
    *_BOX,
    "box_confidence",
    "name_before",
    "confidence_before",
    "photos",
)
_LAST += ("captured_at", "fingerprint", "verdict", "model", "software")
_LAST += ("scientific_name", *LINEAGE, "photo_id", "photo_ids")
_LAST += ("detector", "detector_threshold", "detections")
_PLACE = ("latitude", "longitude")
_LIMITS = {"latitude": 90, "longitude": 180, "confidence": 1, "box_confidence": 1}
_MOST_CANDIDATES_READ = 20
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(T|$)")


def write_jsonl(predictions: Iterable[Prediction], out: Out, layout: Layout) -> None:
    for prediction in predictions:
        out.write(json.dumps(prediction.to_dict()) + "\n")
        out.flush()


def write_csv(predictions: Iterable[Prediction], out: Out, layout: Layout) -> None:
    if layout.to_file:  # Excel reads a CSV file as UTF-8 only if it starts with this mark.
        out.write("\ufeff")
    header = _header(layout.top_k, layout.coordinates)
    writer = csv.writer(out)
    writer.writerow(header)
    for p in predictions:
        cells: dict[str, object] = vars(p) | dict(zip(_BOX, p.box or (), strict=False))
        cells |= {"notes": " ".join(p.notes), "warnings": " ".join(p.warnings)}
        cells["photos"] = "\n".join(filter(None, p.photos))
        cells["photo_ids"] = " ".join(filter(None, p.photo_ids))
        cells["detections"] = msgspec.json.encode(p.detections).decode() if p.detections else None
        if p.before:
            cells["name_before"] = p.before.name or "unknown"
            cells["confidence_before"] = p.before.confidence
        for number, candidate in enumerate(p.candidates, 1):
            cells |= {f"{name}_{number}": getattr(candidate, name) for name in _CANDIDATE}
        writer.writerow([as_text(cells.get(name)) for name in header])
        out.flush()


def _header(top_k: int, coordinates: bool) -> list[str]:
    numbered = [f"{name}_{n}" for n in range(1, top_k + 1) for name in _CANDIDATE]
    return [*_FIRST, "notes", *numbered, *_LAST, *(_PLACE if coordinates else ())]


def read_results(path: Path, quiet: bool = False) -> Iterator[Prediction]:
    """From a file that `predict` wrote as JSONL, or as CSV, which may have been saved as .xlsx."""
    is_table = path.suffix.lower() == ".csv" or is_workbook(path)
    try:
        for where, record in _csv_records(path, quiet) if is_table else _lines(path):
            try:
                yield _checked(record if isinstance(record, dict) else json.loads(record), where)
            except (ValueError, msgspec.MsgspecError) as error:
                raise DataError(
                    f"{where} is not a record from `speciesid predict` in JSONL or CSV ({error}). "
                    "No other format can be read back."
                ) from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text.") from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def _checked(record: Any, where: str) -> Prediction:
    """A spreadsheet that expects decimal commas turns 47.123456 into 47123456."""
    for name, limit in _LIMITS.items() if isinstance(record, dict) else ():
        if isinstance(value := record.get(name), int | float) and not abs(value) <= limit:
            raise DataError(
                f"{where}: {name} cannot be {value:.12g}. Did a spreadsheet drop its point?"
            )
    if isinstance(record, dict) and isinstance(record.get("detections"), str):
        record["detections"] = json.loads(record["detections"])
    p = Prediction.from_dict(record)
    if (p.latitude is None) != (p.longitude is None):
        raise DataError(f"{where} has only one of latitude and longitude.")
    if p.captured_at and not _ISO_TIME.match(p.captured_at):
        raise DataError(
            f"{where}: captured_at must be like 2026-05-17T06:30:09, not {p.captured_at!r}."
        )
    if p.box:
        checked_box(p.box, f"{where}: the box")
    return p


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    with path.open(encoding="utf-8-sig") as file:
        yield from ((f"{path}, line {n}", line) for n, line in enumerate(file, 1) if line.strip())


def _csv_records(path: Path, quiet: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    columns = {name: name for name in _header(_MOST_CANDIDATES_READ, coordinates=True)}
    for where, cells in Table(path, columns, ["path", "status"], None if quiet else ()):
        record: dict[str, Any] = dict(cells)
        for name, cell in cells.items():
            if name.startswith(("confidence", "probability", "box_", "detector_", *_PLACE)):
                record[name] = _number(cell, f"{where}: {name}")
        record |= {name: [cells[name]] for name in ("notes", "warnings") if name in cells}
        record["photo_ids"] = cells.get("photo_ids", "").split()
        record["photos"] = cells["photos"].splitlines() if "photos" in cells else []
        record["box"] = [record.get(name) for name in _BOX] if _BOX[0] in cells else None
        numbers = [n for n in range(1, _MOST_CANDIDATES_READ + 1) if f"label_{n}" in cells]
        blank = {"scientific_name": None, "current_name": None, "rank": "unranked"}
        record["candidates"] = [
            blank | {name: record.get(f"{name}_{n}") for name in _CANDIDATE} for n in numbers
        ]
        yield where, record


def _number(cell: str, what: str) -> float:
    try:  # These are never thousands, so a comma is a spreadsheet's decimal mark.
        return float(cell.replace(",", "."))
    except ValueError as error:
        raise DataError(f"{what} must be a number, not {cell!r}.") from error
