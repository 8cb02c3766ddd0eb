"""CSV files as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from speciesid.errors import DataError

# R, pandas and Excel write these for a missing value.
EMPTY = {"", "NA", "NaN", "nan", "#N/A"}


def read_cells(path: Path) -> Iterator[list[tuple[str, list[str]]]]:
    """Each row's place, for messages, and its cells: once for each delimiter that is in use."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            yield [(f"{path}, line {reader.line_num}", [c.strip() for c in row]) for row in reader]
        except csv.Error as error:
            raise DataError(f"{path}, line {reader.line_num}: {error}.") from error


def read_rows(
    path: Path, columns: Mapping[str, str], required: Sequence[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place and its filled cells. The header may lie below a title.

    `columns` maps the headings that are understood to the keys of the rows.
    """
    known = {plain_heading(heading): key for heading, key in columns.items()}
    for rows in read_cells(path):
        for start, (where, header) in enumerate(rows):
            keys = [known.get(plain_heading(cell)) for cell in header]
            if not set(required) <= set(keys):
                continue
            for key in filter(None, keys):
                if keys.count(key) > 1:
                    raise DataError(f"{where}: two columns could be the {key}. Rename one.")
            for where, cells in rows[start + 1 :]:
                if any(cells[len(keys) :]):
                    raise DataError(f"{where}: more cells than the header has.")
                row = {
                    key: _from_text(cell)
                    for key, cell in zip(keys, cells, strict=False)
                    if key and cell not in EMPTY
                }
                if row and cells != header:
                    yield where, row
            return
    raise DataError(f"{path} needs a header row with the columns {' and '.join(required)}.")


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
