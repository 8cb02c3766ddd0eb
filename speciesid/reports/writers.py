"""Predictions as a table, CSV or JSONL. Each writer takes them as they come."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from speciesid.images.box import WHOLE, Box
from speciesid.inference.prediction import Answer, Candidate, Prediction
from speciesid.inference.ranks import share
from speciesid.progress import printable
from speciesid.taxa.taxon import Rank

_CSV_FIELDS = (
    "path",
    "status",
    "name",
    "common_name",
    "current_name",
    "rank",
    "confidence",
    "error",
)
_CSV_CANDIDATE_FIELDS = ("label", "name", "common_name", "probability")
_CSV_LAST_FIELDS = (
    "reason",
    "warnings",
    *(f"box_{name}" for name in Box._fields),
    "name_before",
    "confidence_before",
    "photos",
)
_RANK_WORDS: dict[Rank | None, str] = {"none": "not a taxon", "unranked": ""}


def write_jsonl(predictions: Iterable[Prediction], out: TextIO, top_k: int) -> None:
    for prediction in predictions:
        print(json.dumps(prediction.to_dict()), file=out, flush=True)


def write_csv(predictions: Iterable[Prediction], out: TextIO, top_k: int) -> None:
    numbered = [f"{name}_{n}" for n in range(1, top_k + 1) for name in _CSV_CANDIDATE_FIELDS]
    header = [*_CSV_FIELDS, "notes", *numbered, *_CSV_LAST_FIELDS]
    writer = csv.writer(out)
    writer.writerow(header)
    for prediction in predictions:
        row = [getattr(prediction, name) for name in _CSV_FIELDS]
        row.append(" ".join(prediction.notes))
        row += [getattr(c, name) for c in prediction.candidates for name in _CSV_CANDIDATE_FIELDS]
        last = _last_cells(prediction)
        writer.writerow(map(_as_text, [*row, *[""] * (len(header) - len(row) - len(last)), *last]))
        out.flush()


def write_table(predictions: Iterable[Prediction], out: TextIO, top_k: int) -> None:
    from speciesid.reports.table import format_table

    rows: list[list[str]] = []
    notes: tuple[str, ...] = ()
    try:
        for prediction in predictions:
            notes = notes or prediction.notes
            rows += _table_rows(prediction, top_k)
    finally:  # After Ctrl-C, the photos already named are still shown.
        if rows:
            header = [
                "Photo",
                "Name",
                "Now",
                "Common name",
                "Rank",
                "Confidence",
                "Before",
                "Box",
                "Remarks",
            ]
            out.write(format_table(header, rows))
            out.writelines(f"Note: {printable(note)}\n" for note in notes)


WRITERS: dict[str, Callable[[Iterable[Prediction], TextIO, int], None]] = {
    "table": write_table,
    "csv": write_csv,
    "jsonl": write_jsonl,
}


def _last_cells(p: Prediction) -> list[object]:
    before = (p.before.name or "unknown", p.before.confidence) if p.before else (None, None)
    photos = "\n".join(filter(None, p.photos))
    return [p.reason, " ".join(p.warnings), *(p.box or [None] * 4), *before, photos]


def _as_text(value: object) -> object:
    """Keep a spreadsheet from running a file name or label as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def _table_rows(p: Prediction, top_k: int) -> Iterator[list[str]]:
    photo = (p.path or "") + (f" and {len(p.photos) - 1} more" if p.photos else "")
    if p.error:
        yield [photo, *[""] * 7, f"Error: {p.error}"]
        return
    before = p.before and " ".join(
        filter(None, (p.before.name or "unknown", _share(p.before.confidence)))
    )
    box = ", ".join(f"{value:.2f}" for value in p.box) if p.box and p.box != WHOLE else ""
    remarks = " ".join(filter(None, (p.reason, *p.warnings)))
    yield [photo, *_answer_cells(p, p.confidence), before or "", box, remarks]
    # The first candidate is left out where it would repeat the answer.
    for candidate in (
        p.candidates[p.candidates[0].name == p.name :] if top_k > 1 and p.candidates else ()
    ):
        yield ["", *_answer_cells(candidate, candidate.probability), "", "", ""]


def _answer_cells(answer: Answer | Candidate, probability: float | None) -> list[str]:
    common = answer.common_name if answer.common_name != answer.name else None
    rank = _RANK_WORDS.get(answer.rank, answer.rank)
    cells = [answer.name or "unknown", answer.current_name, common, rank]
    return [*(cell or "" for cell in cells), _share(probability) and f"{_share(probability):>6}"]


def _share(probability: float | None) -> str:
    return "" if probability is None else share(probability)
