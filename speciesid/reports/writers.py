"""Predictions as a table, CSV or JSONL. Each writer takes them as they come."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from speciesid.inference.prediction import Candidate, Prediction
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
_RANK_WORDS: dict[Rank | None, str] = {"none": "not a taxon", "unranked": ""}


def write_jsonl(predictions: Iterable[Prediction], out: TextIO, top_k: int) -> None:
    for prediction in predictions:
        print(json.dumps(prediction.to_dict()), file=out, flush=True)


def write_csv(predictions: Iterable[Prediction], out: TextIO, top_k: int) -> None:
    numbered = [f"{name}_{n}" for n in range(1, top_k + 1) for name in _CSV_CANDIDATE_FIELDS]
    header = [*_CSV_FIELDS, "notes", *numbered]
    writer = csv.writer(out)
    writer.writerow(header)
    for prediction in predictions:
        row = [getattr(prediction, name) for name in _CSV_FIELDS]
        row.append(" ".join(prediction.notes))
        row += [getattr(c, name) for c in prediction.candidates for name in _CSV_CANDIDATE_FIELDS]
        writer.writerow([*map(_as_text, row), *[""] * (len(header) - len(row))])
        out.flush()


def write_table(predictions: Iterable[Prediction], out: TextIO, top_k: int) -> None:
    from speciesid.reports.table import format_table

    rows: list[list[str]] = []
    notes: tuple[str, ...] = ()
    try:
        for prediction in predictions:
            notes = notes or prediction.notes
            rows += _table_rows(prediction)
    finally:  # After Ctrl-C, the photos already named are still shown.
        if rows:
            header = ["Photo", "Name", "Now", "Common name", "Rank", "Confidence", "Error"]
            out.write(format_table(header, rows))
            out.writelines(f"Note: {printable(note)}\n" for note in notes)


WRITERS: dict[str, Callable[[Iterable[Prediction], TextIO, int], None]] = {
    "table": write_table,
    "csv": write_csv,
    "jsonl": write_jsonl,
}


def _as_text(value: object) -> object:
    """Keep a spreadsheet from running a file name or label as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def _table_rows(p: Prediction) -> Iterator[list[str]]:
    if p.error:
        yield [p.path or "", "", "", "", "", "", p.error]
        return
    yield [p.path or "", *_answer_cells(p, p.confidence or 0)]
    for candidate in p.candidates[1:]:
        yield ["", *_answer_cells(candidate, candidate.probability)]


def _answer_cells(answer: Prediction | Candidate, share: float) -> list[str]:
    common = answer.common_name if answer.common_name != answer.name else None
    rank = _RANK_WORDS.get(answer.rank, answer.rank)
    # Rounding up to 100% would claim certainty.
    cells = [answer.name, answer.current_name, common, rank, f"{min(share, 0.999):6.1%}", None]
    return [cell or "" for cell in cells]
