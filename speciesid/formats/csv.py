"""Records as CSV, and as a DataFrame with the same columns."""

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import msgspec

from speciesid.errors import DataError, SpeciesIdError
from speciesid.files import PathLike, local_path
from speciesid.formats import read_results
from speciesid.formats.jsonl import checked_record
from speciesid.media.box import Box
from speciesid.plugin.contracts import Layout
from speciesid.records import Frame, Prediction
from speciesid.spreadsheet import Table, as_text
from speciesid.taxonomy.taxon import LINEAGE

if TYPE_CHECKING:
    from pandas import DataFrame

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
_LAST += ("detector", "detector_threshold", "detections", "reason_code", "out_of_range")
_LAST += ("camera", "frame_seconds", "event_id", "event_start", "event_end", "individual_count")
_LAST += ("frames",)
TIMES = ("captured_at", "event_start", "event_end")
MORE = tuple(f"more_{number}" for number in range(1, 100))
"""A workbook's columns for what is too long for a cell."""
_PLACE = ("latitude", "longitude")
_NUMERIC = ("confidence", "probability", "box_", "detector_", "frame_", "individual_", *_PLACE)
_MOST_CANDIDATES_READ = 20
_UNZONED = re.compile(r"[\d-]+T[\d:]+")


def write_csv(predictions: Iterable[Prediction], out: TextIO, layout: Layout) -> None:
    if layout.to_file:  # Excel reads a CSV file as UTF-8 only if it starts with this mark.
        out.write("\ufeff")
    writer = csv.writer(out)
    writer.writerow(header := header_of(layout.top_k, layout.coordinates))
    for cells in map(cells_of, predictions):
        writer.writerow([as_text(cells.get(name)) for name in header])


def to_dataframe(results: "Iterable[Prediction] | Prediction | PathLike") -> "DataFrame":
    """A row for each record, of predictions or of a result file, with the columns of the CSV."""
    try:
        from pandas import DataFrame
    except ImportError as error:
        raise SpeciesIdError("A DataFrame needs pandas: pip install pandas") from error
    if isinstance(results, str | os.PathLike):
        results = read_results(local_path(results))
    records = [results] if isinstance(results, Prediction) else list(results)
    top_k = max((len(p.candidates) for p in records), default=0)
    header = header_of(top_k, any(p.latitude is not None for p in records))
    frame = DataFrame(
        [{k: v for k, v in cells_of(p).items() if v != ""} for p in records], columns=header
    )
    return frame.astype({name: float if name.startswith(_NUMERIC) else "string" for name in header})


def cells_of(p: Prediction) -> dict[str, object]:
    cells: dict[str, object] = vars(p) | dict(zip(_BOX, p.box or (), strict=False))
    cells |= {"notes": " ".join(p.notes), "warnings": " ".join(p.warnings)}
    cells["photos"] = "\n".join(filter(None, p.photos))
    cells["photo_ids"] = " ".join(filter(None, p.photo_ids))
    cells["detections"] = msgspec.json.encode(p.detections).decode() if p.detections else None
    cells["frames"] = json.dumps(list(map(astuple, p.frames))) if p.frames else None
    cells["out_of_range"] = "yes" if p.out_of_range else None
    if p.before:
        cells["name_before"] = p.before.name or "unknown"
        cells["confidence_before"] = p.before.confidence
    for number, candidate in enumerate(p.candidates, 1):
        cells |= {f"{name}_{number}": getattr(candidate, name) for name in _CANDIDATE}
    return cells


def header_of(top_k: int, coordinates: bool) -> list[str]:
    numbered = [f"{name}_{n}" for n in range(1, top_k + 1) for name in _CANDIDATE]
    return [*_FIRST, "notes", *numbered, *_LAST, *(_PLACE if coordinates else ())]


def read_csv(path: Path) -> Iterator[Prediction]:
    names = *header_of(_MOST_CANDIDATES_READ, coordinates=True), "utc_offset", *MORE
    for where, cells in Table(path, {name: name for name in names}, ["path", "status"]):
        if MORE[0] in cells:
            cells |= _json("".join(cells[name][1:-1] for name in MORE if name in cells), where)
        for name in TIMES:
            if _UNZONED.fullmatch(cells.get(name, "")):
                cells[name] += cells.get("utc_offset", "")
        record: dict[str, Any] = dict(cells)
        for name, cell in cells.items():
            if name.startswith(_NUMERIC):
                record[name] = _number(cell, f"{where}: {name}")
        record |= {name: [cells[name]] for name in ("notes", "warnings") if name in cells}
        if "frames" in cells:
            frames = _json(cells["frames"], where, list[tuple[str, str | None, bool]])
            record["frames"] = [asdict(Frame(*each)) for each in frames]
        if record.get("individual_count", 0.5) % 1 == 0:
            record["individual_count"] = int(record["individual_count"])
        record["out_of_range"] = "out_of_range" in cells
        record["photo_ids"] = cells.get("photo_ids", "").split()
        record["photos"] = cells["photos"].splitlines() if "photos" in cells else []
        record["box"] = [record.get(name) for name in _BOX] if _BOX[0] in cells else None
        if before := cells.get("name_before"):
            named = {
                "status": "identified",
                "name": before,
                "confidence": record.get("confidence_before"),
            }
            record["before"] = {"status": before} if before == "unknown" else named
        numbers = [n for n in range(1, _MOST_CANDIDATES_READ + 1) if f"label_{n}" in cells]
        blank = {"scientific_name": None, "current_name": None, "rank": "unranked"}
        record["candidates"] = [
            blank | {name: record.get(f"{name}_{n}") for name in _CANDIDATE} for n in numbers
        ]
        yield _agreeing(checked_record(record, where), where)


def _agreeing(p: Prediction, where: str) -> Prediction:
    """An edit of one cell leaves the others that say the same."""
    is_renamed = p.scientific_name and not (p.name or "").startswith(p.scientific_name)
    if is_renamed or (p.name and p.status == "unknown"):
        raise DataError(
            f"{where}: the name does not agree with the status and the scientific_name. "
            "Undo that edit, and correct names in a review."
        )
    if any(frame.path == p.path and frame.captured_at != p.captured_at for frame in p.frames):
        raise DataError(
            f"{where}: captured_at does not agree with its frames. Correct a camera's clock in "
            "results without --events."
        )
    return p


def _json(text: str, where: str, shape: Any = dict[str, str]) -> Any:
    try:
        return msgspec.convert(json.loads(text), shape)
    except (ValueError, msgspec.MsgspecError) as error:
        raise DataError(f"{where}: a cell of frames has been cut or changed ({error}).") from error


def _number(cell: str, what: str) -> float:
    try:  # These are never thousands, so a comma is a spreadsheet's decimal mark.
        return float(cell.replace(",", "."))
    except ValueError as error:
        raise DataError(f"{what} must be a number, not {cell!r}.") from error
