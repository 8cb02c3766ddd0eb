"""A CSV with a row for each photo: what was measured, and which individual it shows."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from speciesid.errors import DataError, some
from speciesid.observations.paths import match_paths
from speciesid.progress import say
from speciesid.spreadsheet import Table

_PATH_HEADINGS = ("path", "file", "filename", "photo", "image", "filepath")
_INDIVIDUAL_HEADINGS = ("individual", "individual id", "animal id", "organism id", "specimen id")
# Three digits after a comma could be thousands.
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d\d?|\d{4,})")


class Row(NamedTuple):
    measurements: dict[str, float]
    individual: str | None


def read_sheet(
    path: Path, names: list[str], photos: Sequence[str | None], combine: bool
) -> list[Row | None]:
    columns = dict.fromkeys(_PATH_HEADINGS, "path") | {name: name for name in names}
    table = Table(path, columns | dict.fromkeys(_INDIVIDUAL_HEADINGS, "individual"), ["path"])
    if combine and table.ignored and "individual" not in table.keys:
        raise DataError(
            f"{path} has no column `individual`, so all the photos would count as one animal. "
            f"If one of {some(table.ignored)} tells them apart, rename it. If not, delete them."
        )
    rows: dict[str, Row] = {}
    filled: set[str] = set()
    for where, cells in table:
        if "path" not in cells:
            raise DataError(f"{where}: the path is empty. Fill it in or delete the row.")
        values = {name: number(cells[name], f"{where}: {name}") for name in names if name in cells}
        row = Row(values, cells.get("individual"))
        if rows.setdefault(cells["path"], row) != row:
            raise DataError(f"{where}: {cells['path']} has an earlier row that disagrees.")
        filled.update(cells)
    if filled <= {"path"}:
        raise DataError(f"{path} needs values under {' or '.join([*names, 'individual'])}.")
    if absent := [name for name in names if name not in filled]:
        say(f"{path} has no values under {' or '.join(absent)}.")
    listed = list(rows.values())
    return [None if i is None else listed[i] for i in match_paths(path, list(rows), photos)]


def number(value: object, what: str) -> float:
    text = str(value).strip()
    with suppress(ValueError):
        result = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
        if math.isfinite(result):
            return result
    raise DataError(f"{what} must be a number with no unit, such as 38.5, not {text!r}.")
