"""Tables as people keep them: CSV files, .xlsx workbooks and DataFrames."""

import csv
import io
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard, cast

from speciesid.errors import DataError, describe, some
from speciesid.files import PathLike, local_path
from speciesid.progress import log

if TYPE_CHECKING:
    from pandas import DataFrame

# R, pandas and Excel write these for a missing value.
EMPTY = {"", "NA", "NaN", "nan", "#N/A"}
WORKBOOKS = {".xlsx", ".xlsm"}
OTHER_WORKBOOKS = {".xls", ".xlsb", ".ods", ".numbers"}
_MOST_UNPACKED_MB = 1000
# The csv module has one limit for the whole process, and a long event's frames exceed it.
csv.field_size_limit(max(csv.field_size_limit(), 10_000_000))

Rows = list[tuple[str, list[str]]]
"""Each row's place, for messages, and its cells."""


@dataclass(frozen=True)
class Frame:
    """A DataFrame, read as if it were a file in the current folder."""

    rows: Rows
    parent: Path = Path()
    name: str = "DataFrame"
    stem: str = name
    suffix: str = ""

    def __str__(self) -> str:
        return "the DataFrame"


TableFile = Path | Frame
TableLike: TypeAlias = "PathLike | DataFrame"


def is_dataframe(value: object) -> "TypeGuard[DataFrame]":
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_table(value: object) -> "TypeGuard[TableLike]":
    return isinstance(value, str | os.PathLike) or is_dataframe(value)


def table_file(given: TableLike) -> TableFile:
    if not is_dataframe(given):
        return local_path(given)
    frame = given.reset_index() if given.index.name not in (None, *given.columns) else given
    values = frame.astype(object).where(frame.notna(), None).itertuples(index=False)
    lines = [("header", frame.columns), *((f"row {n}", row) for n, row in enumerate(values))]
    return Frame([(f"The DataFrame's {at}", list(map(_cell_text, row))) for at, row in lines])


def table_files(given: "TableLike | Iterable[TableLike] | None") -> list[TableFile]:
    several = [] if given is None else [given] if is_table(given) else given
    return list(map(table_file, cast(Iterable[Any], several)))


def is_workbook(path: TableFile) -> bool:
    return path.suffix.lower() in WORKBOOKS


def read_cells(path: TableFile) -> Iterator[Rows]:
    """A workbook's visible sheets, or a text file once for each delimiter that is in use."""
    if isinstance(path, Frame):
        yield path.rows
        return
    if path.suffix.lower() in OTHER_WORKBOOKS:
        raise DataError(f"Cannot read {path.suffix} files. Save {path} as .xlsx or 'CSV UTF-8'.")
    try:
        if is_workbook(path):
            yield from _sheets(path)
            return
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.") from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            yield [(f"{path}, line {reader.line_num}", [c.strip() for c in row]) for row in reader]
        except csv.Error as error:
            raise DataError(f"{path}, line {reader.line_num}: {error}.") from error


def _sheets(path: Path) -> list[Rows]:
    from openpyxl import load_workbook

    # openpyxl warns of the styles and extensions that it passes over.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            if sum(m.file_size for m in zipfile.ZipFile(file).filelist) > _MOST_UNPACKED_MB * 1e6:
                raise ValueError(f"it unpacks to over {_MOST_UNPACKED_MB:,} MB")
            sheets = []
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs misstate them.
                rows = enumerate(sheet.values if sheet.sheet_state == "visible" else (), 1)
                where = f"{path}, sheet {sheet.title}, row"
                sheets.append([(f"{where} {n}", list(map(_cell_text, row))) for n, row in rows])
        except Exception as error:  # zipfile's, the XML parser's or openpyxl's.
            raise DataError(f"Cannot read {path} as a workbook ({describe(error)}).") from error
    return [rows for rows in sheets if any(any(cells) for _, cells in rows)]


def _cell_text(value: object) -> str:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


class Table:
    """The part of a file below its header, which may lie below a title.

    `columns` maps the headings that are understood to the keys of the rows. Any other heading is
    reported, unless it is `expected`, or that is None.
    """

    def __init__(
        self,
        path: TableFile,
        columns: Mapping[str, str],
        required: Sequence[str],
        expected: Iterable[str] | None = (),
    ) -> None:
        self._known = {plain_heading(heading): key for heading, key in columns.items()}
        found = filter(None, (self._from_header(rows, required) for rows in read_cells(path)))
        if not (rows := next(found, None)):
            raise DataError(f"{path} needs a header row with the columns {' and '.join(required)}.")
        (where, self._header), *self._body = rows
        if is_workbook(path) and (other := next(found, None)):
            raise DataError(f"{where} and {other[0][0]} are both headers. Keep one sheet.")
        self.keys = self._keys(self._header)
        for key in filter(None, self.keys):
            if self.keys.count(key) > 1:
                raise DataError(f"{where}: two columns could be the {key}. Rename one.")
        passing = {"", *self._known, *map(plain_heading, expected or ())}
        self.ignored = [cell for cell in self._header if plain_heading(cell) not in passing]
        report_ignored(path, [] if expected is None else self.ignored)

    def __iter__(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Each row's place and its filled cells."""
        for where, cells in self._body:
            if any(cells[len(self.keys) :]):
                raise DataError(f"{where}: more cells than the header has.")
            row = {
                key: _from_text(cell)
                for key, cell in zip(self.keys, cells, strict=False)
                if key and cell not in EMPTY
            }
            if row and cells != self._header:
                yield where, row

    def _keys(self, cells: list[str]) -> list[str | None]:
        return [self._known.get(plain_heading(cell)) for cell in cells]

    def _from_header(self, rows: Rows, required: Sequence[str]) -> Rows:
        starts = (i for i, (_, cells) in enumerate(rows) if set(required) <= set(self._keys(cells)))
        return rows[next(starts, len(rows)) :]


def report_ignored(path: TableFile, headings: Sequence[str]) -> None:
    if headings:
        log.warning(f"Ignored columns of {path}: {some(headings, 30)}.")


def as_text(value: object) -> object:
    """Keep a spreadsheet from running a file name or label as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value


def _from_text(cell: str) -> str:
    """Undo `as_text`, and the escapes that stand for a file name's bytes that are not UTF-8."""
    if cell.startswith("'") and as_text(cell[1:]) == cell:
        cell = cell[1:]
    if "\\udc" not in cell:
        return cell
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda match: chr(int(match[1], 16)), cell)


def plain_heading(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())
