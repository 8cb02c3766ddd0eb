"""Predictions as a table, CSV or JSONL. Each writer takes them as they come."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from speciesid.inference.prediction import Prediction
from speciesid.taxa.taxon import Rank

_CSV_FIELDS = ("path", "status", "name", "common_name", "rank", "confidence", "error")
_CSV_CANDIDATE_FIELDS = ("label", "scientific_name", "common_name", "probability")
_RANK_WORDS: dict[Rank | None, str] = {"none": "not a taxon", "unranked": ""}


def write_jsonl(predictions: Iterable[Prediction], out: TextIO, top_k: int) -> None:
    for prediction in predictions:
        print(json.dumps(prediction.to_dict()), file=out, flush=True)


def write_csv(predictions: Iterable[Prediction], out: TextIO, top_k: int) -> None:
    numbered = [f"{name}_{n}" for n in range(1, top_k + 1) for name in _CSV_CANDIDATE_FIELDS]
    header = [*_CSV_FIELDS, *numbered]
    writer = csv.writer(out)
    writer.writerow(header)
    for prediction in predictions:
        row = [getattr(prediction, name) for name in _CSV_FIELDS]
        row += [getattr(c, name) for c in prediction.candidates for name in _CSV_CANDIDATE_FIELDS]
        writer.writerow([*map(_as_text, row), *[""] * (len(header) - len(row))])
        out.flush()


def write_table(predictions: Iterable[Prediction], out: TextIO, top_k: int) -> None:
    from speciesid.reports.table import format_table

    rows: list[list[str]] = []
    try:
        for prediction in predictions:
            rows += _table_rows(prediction)
    finally:  # After Ctrl-C, the photos already named are still shown.
        if rows:
            header = ["Photo", "Name", "Common name", "Rank", "Confidence", "Error"]
            out.write(format_table(header, rows))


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
        yield [p.path or "", "", "", "", "", p.error]
        return
    yield [p.path or "", *_answer_cells(p.name or "", p.common_name, p.rank, p.confidence or 0)]
    for c in p.candidates[1:]:
        name = c.scientific_name or c.common_name or c.label
        yield ["", *_answer_cells(name, c.common_name, c.rank, c.probability)]


def _answer_cells(name: str, common: str | None, rank: Rank | None, share: float) -> list[str]:
    common = common if common and common != name else ""
    # Rounding up to 100% would claim certainty.
    return [name, common, _RANK_WORDS.get(rank, rank or ""), f"{min(share, 0.999):6.1%}", ""]
