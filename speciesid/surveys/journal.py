"""The journal beside a result file. docs/surveys.md describes its format.

It holds every answer, so the result file can be written afresh by each run: no row can be lost or
doubled. It also notes each piece of that file before the piece is written, so that a run can tell
its own half-written file from anyone else's.
"""

import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from speciesid.errors import SpeciesIdError
from speciesid.inference.prediction import Prediction

FORMAT_VERSION = 1
_APPLICATION_ID = 0x53504944
_SECONDS_BETWEEN_SAVES = 0.5
_MOST_UNSAVED_BYTES = 1 << 18
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE answers (photos BLOB UNIQUE, stamp BLOB, records TEXT);
CREATE TABLE run (settings TEXT, finished INTEGER, size INTEGER, checksum INTEGER, next BLOB);
INSERT INTO run VALUES ('{{}}', 0, 0, 0, x'');
COMMIT;
"""


def journal_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.journal")


def is_unfinished(output: Path) -> bool:
    """Whether the run that writes `output` is known to have stopped early, or to be going on."""
    if not (path := journal_path(output)).is_file():
        return False
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            return not database.execute("SELECT finished FROM run").fetchone()[0]
    except sqlite3.Error as error:
        return error.sqlite_errorname == "SQLITE_BUSY"


class Journal:
    def __init__(self, database: sqlite3.Connection, output: Path) -> None:
        self._database, self._output = database, output
        settings, finished = database.execute("SELECT settings, finished FROM run").fetchone()
        self.settings: dict[str, Any] = json.loads(settings)
        self.finished = bool(finished)
        self._file: BinaryIO | None = None
        self._unsaved = bytearray()
        self._size = self._checksum = 0
        self._saved_at = 0.0

    def wrote_output(self) -> bool:
        """Whether the result file is exactly as the last run left it."""
        size, checksum, after = self._database.execute(
            "SELECT size, checksum, next FROM run"
        ).fetchone()
        found = 0
        with self._output.open("rb") as file:
            while size and (block := file.read(min(size, 1 << 20))):
                size, found = size - len(block), zlib.crc32(block, found)
            return bool(
                not size and found == checksum and after.startswith(file.read(len(after) + 1))
            )

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM answers").fetchone()[0])

    def find(self, photos: bytes) -> tuple[int, bytes] | None:
        """The row of these photos' answer, and the stamp that they had."""
        query = "SELECT rowid, stamp FROM answers WHERE photos = ?"
        found: tuple[int, bytes] | None = self._database.execute(query, (photos,)).fetchone()
        return found

    def read(self, row: int) -> list[Prediction]:
        query = "SELECT records FROM answers WHERE rowid = ?"
        [records] = self._database.execute(query, (row,)).fetchone()
        return list(map(Prediction.from_dict, json.loads(records)))

    def add(self, photos: bytes, stamp: bytes, predictions: Sequence[Prediction]) -> None:
        records = json.dumps([each.to_dict() for each in predictions], separators=(",", ":"))
        self._database.execute("INSERT INTO answers VALUES (?, ?, ?)", (photos, stamp, records))

    @contextmanager
    def rewriting(self, settings: dict[str, Any], kept: set[int]) -> Iterator[None]:
        """Empty the result file, and drop every answer that is not in `kept`."""
        with self._output.open("wb") as self._file:
            rows = self._database.execute("SELECT rowid FROM answers").fetchall()
            stale = [row for row in rows if row[0] not in kept]
            self._database.executemany("DELETE FROM answers WHERE rowid = ?", stale)
            self._database.execute(
                "UPDATE run SET settings = ?, finished = 0", (json.dumps(settings),)
            )
            del rows, stale, kept
            self._save()
            try:
                yield
            except (OSError, sqlite3.Error):
                raise
            except BaseException:
                # The answers are worth keeping. The file's notes could be caught halfway.
                with suppress(sqlite3.Error):
                    self._database.commit()
                raise
            self._save()
            self._database.execute("UPDATE run SET finished = 1")
            self._save()

    def write(self, text: str) -> None:
        self._unsaved += text.encode(errors="backslashreplace")

    def flush(self) -> None:
        due = time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES
        if due or len(self._unsaved) > _MOST_UNSAVED_BYTES:
            self._save()

    def _save(self) -> None:
        assert self._file
        piece, self._unsaved = bytes(self._unsaved), bytearray()
        note = (self._size, self._checksum, piece)
        self._database.execute("UPDATE run SET size = ?, checksum = ?, next = ?", note)
        self._database.commit()
        self._file.write(piece)
        self._file.flush()
        os.fsync(self._file.fileno())
        self._size, self._checksum = self._size + len(piece), zlib.crc32(piece, self._checksum)
        self._saved_at = time.monotonic() if self._size else 0


@contextmanager
def open_journal(output: Path) -> Iterator[Journal]:
    """Held by one run at a time."""
    path = journal_path(output)
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                database.executescript(_SCHEMA)
            owner, version = (
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
            if owner != _APPLICATION_ID:
                raise SpeciesIdError(f"{path} is another program's file. Choose another output.")
            if version > FORMAT_VERSION:
                raise SpeciesIdError(f"{path} is from a newer speciesid. Upgrade to go on with it.")
            yield Journal(database, output)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname == "SQLITE_BUSY":
            raise SpeciesIdError(f"Another run is writing {output}.") from error
        raise _cannot_write(output, error) from error
    except sqlite3.DatabaseError as error:
        raise SpeciesIdError(
            f"{path} is damaged, or is not a journal ({error}). Move it away to start again."
        ) from error
    except OSError as error:
        raise _cannot_write(output, error.strerror) from error


def _cannot_write(output: Path, why: object) -> SpeciesIdError:
    return SpeciesIdError(
        f"Cannot write {output} ({why}). Check that the disk has room and the file is not open "
        "elsewhere. The same command then goes on from where this one stopped."
    )
