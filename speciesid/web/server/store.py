"""The verdicts on disk: a corrections file that others may be writing too."""

import csv
import io
import threading
from collections.abc import Collection, Iterable
from pathlib import Path

from filelock import FileLock

from speciesid.errors import SpeciesIdError, writing
from speciesid.files import atomic_file
from speciesid.formats.corrections import COLUMNS, Row, read_rows
from speciesid.spreadsheet import Table, as_text


class Store:
    def __init__(self, path: Path) -> None:
        if path.suffix.lower() != ".csv":
            raise SpeciesIdError(f"Verdicts are saved in a .csv file, unlike {path}.")
        self.path, self._turn = path, threading.RLock()
        self._rows: list[Row] = []
        self._columns: tuple[str, ...] = COLUMNS
        self._stamp: object = None

    def rows(self) -> list[Row]:
        with self._turn:
            if (stamp := self._stamp_now()) != self._stamp:
                self._rows, self._stamp = self._read() if stamp else [], stamp
            return self._rows

    def save(self, rows: Iterable[Row], dropped: Collection[str]) -> None:
        """In place of the rows whose id is in `dropped`. Cells that a person added stay."""
        with writing(self.path), self._turn:
            self.path.parent.mkdir(exist_ok=True)
            with FileLock(self.path.with_name(f".{self.path.name}.lock")):
                earlier = {row["id"]: row for row in self.rows() if row["id"] in dropped}
                new = [row for row in self.rows() if row["id"] not in dropped]
                for row in rows:
                    old = earlier.get(row["id"], {})
                    new.append({name: old[name] for name in old if name not in COLUMNS} | row)
                with atomic_file(self.path.resolve()) as file:
                    file.write(as_csv(new, self._columns))
                self._rows, self._stamp = new, self._stamp_now()

    def _read(self) -> list[Row]:
        known = {name: name for name in COLUMNS}
        self._columns = (*COLUMNS, *Table(self.path, known, ["verdict", "id"], None).ignored)
        return list(read_rows(self.path, self._columns))

    def _stamp_now(self) -> object:
        status = self.path.stat() if self.path.exists() else None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)


def as_csv(rows: Iterable[Row], columns: tuple[str, ...] = COLUMNS) -> bytes:
    (writer := csv.writer(text := io.StringIO())).writerow(map(as_text, columns))
    writer.writerows([as_text(row.get(name, "")) for name in columns] for row in rows)
    return text.getvalue().encode("utf-8-sig", "backslashreplace")
