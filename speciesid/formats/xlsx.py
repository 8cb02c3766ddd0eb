"""Records as a workbook: the CSV's columns in typed cells, and a sheet of counts."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, BinaryIO

from xlsxwriter import Workbook

from speciesid.errors import SpeciesIdError
from speciesid.formats.csv import MORE, TIMES, cells_of, header_of
from speciesid.plugin.contracts import Layout
from speciesid.records import Prediction

_MOST_ROWS, _MOST_CHARACTERS = 1_048_575, 32_000
_WIDTHS = {"path": 40, "name": 26, "common_name": 26, "reason": 50} | dict.fromkeys(TIMES, 19)


def write_xlsx(predictions: Iterable[Prediction], out: BinaryIO, layout: Layout) -> None:
    header = [*header_of(layout.top_k, layout.coordinates), "utc_offset"]
    rows: list[list[object]] = []
    counts: dict[tuple[object, ...], Counter[str]] = {}
    for p in predictions:
        if len(rows) == _MOST_ROWS:
            raise SpeciesIdError(f"A sheet holds at most {_MOST_ROWS:,} records. Write a CSV file.")
        rows.append(_row(p, header))
        answer = p.name or ("discarded" if p.verdict == "discarded" else p.status)
        own = counts.setdefault((answer, p.common_name, p.rank, p.family, p.order), Counter())
        own.update(records=1, individuals=p.individual_count or 0, reviewed=int(bool(p.verdict)))
    header += MORE[: max(map(len, rows), default=len(header)) - len(header)]
    sums = [
        "records",
        "reviewed",
        *["individuals"] * any(n["individuals"] for n in counts.values()),
    ]
    totals = [[*taxon, *(own[name] for name in sums)] for taxon, own in counts.items()]
    totals.sort(key=lambda row: (row[2] is None, -counts[tuple(row[:5])]["records"]))
    settings = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with Workbook(out, settings) as book:
        _sheet(book, "Records", header, rows)
        _sheet(book, "Counts", ["name", "common_name", "rank", "family", "order", *sums], totals)


def _row(p: Prediction, header: Sequence[str]) -> list[object]:
    cells = cells_of(p)
    for name in TIMES:  # A spreadsheet's times have no zone, so that gets a cell of its own.
        if isinstance(text := cells.get(name), str) and "T" in text:
            time = datetime.fromisoformat(text)
            offset = time.isoformat(timespec="seconds")[19:]
            if time.year >= 1900 and cells.setdefault("utc_offset", offset) == offset:
                cells[name] = time.replace(tzinfo=None)
    # What a cell cannot hold, such as a long event's frames, goes on in further ones.
    long = [n for n in header if isinstance(x := cells.get(n), str) and len(x) > _MOST_CHARACTERS]
    rest = json.dumps({name: cells.pop(name) for name in long}) if long else ""
    more = [f"[{rest[n : n + _MOST_CHARACTERS]}]" for n in range(0, len(rest), _MOST_CHARACTERS)]
    if len(more) > len(MORE):
        raise SpeciesIdError(f"The record of {p.path} is too long for a workbook. Write JSONL.")
    return [*map(cells.get, header), *more]


def _sheet(book: Any, title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    sheet, bold = book.add_worksheet(title), book.add_format({"bold": True})
    for column, name in enumerate(header):
        sheet.set_column(column, column, _WIDTHS.get(name, max(12, len(name) + 3)))
        sheet.write_string(0, column, name, bold)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(rows), len(header) - 1)
    for number, row in enumerate(rows, 1):
        for column, value in enumerate(row):
            if value and isinstance(value, str):  # `write` would make formulas and links of some.
                sheet.write_string(number, column, value.encode(errors="backslashreplace").decode())
            elif value is not None:
                sheet.write(number, column, value)
