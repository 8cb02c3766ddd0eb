"""The journal beside a result file. docs/surveys.md describes its format.

It holds every answer, so each run can write the result file afresh: no row can be lost or doubled.
It also notes what that file holds before it is written, so that a run can tell its own half-written
file from anyone else's.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from speciesid.errors import SpeciesIdError
from speciesid.records import Prediction

FORMAT_VERSION = 2
_APPLICATION_ID = 0x53504944
_ANSWERS = "CREATE TABLE answers (settings BLOB, photos BLOB, stamp BLOB, given BLOB, records TEXT)"
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
{_ANSWERS};
CREATE TABLE run (
    settings TEXT, finished INTEGER, size INTEGER, checksum INTEGER, next BLOB, replacement TEXT
);
INSERT INTO run VALUES ('{{}}', 0, 0, 0, x'', NULL);
"""
_FROM_FORMAT_1 = f"""
ALTER TABLE run ADD replacement TEXT;
ALTER TABLE answers RENAME TO earlier;
{_ANSWERS};
INSERT INTO answers SELECT settings_key(settings), photos, stamp, NULL, records FROM earlier, run;
DROP TABLE earlier;
"""


class Keys(NamedTuple):
    """Hashes by which an answer is found again."""

    photos: bytes
    """Of the paths."""
    stamp: bytes
    """Of the files' sizes and times, the animals' boxes and the measurements."""
    given: bytes | None
    """Of all that the observer and the detector said. Format 1 had none."""


class Contents(NamedTuple):
    """What the result file holds."""

    size: int
    checksum: int
    next: bytes = b""
    """It may go on with any start of this."""


def digest(value: object) -> bytes:
    return hashlib.blake2b(ascii(value).encode(), digest_size=12).digest()


def _settings_key(settings: dict[str, Any]) -> bytes:
    return digest(sorted((name, value) for name, value in settings.items() if value is not None))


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
    """Answers are read and added under the `settings` of this run."""

    def __init__(self, database: sqlite3.Connection, settings: dict[str, Any]) -> None:
        self._database, self._settings, self._key = database, settings, _settings_key(settings)
        earlier, finished, *contents, other = database.execute("SELECT * FROM run").fetchone()
        self.finished = bool(finished)
        self.contents = [Contents(*contents), *([Contents(*json.loads(other))] if other else [])]
        """The result file's: two, if a run was stopped just as it replaced the file."""
        earlier = json.loads(earlier)
        names = earlier | settings if earlier else {}
        self.differences = {n: earlier.get(n) for n in names if earlier.get(n) != settings.get(n)}
        """The result file's settings, where they are not those of this run."""

    def keys(self) -> Iterator[tuple[int, Keys]]:
        query = "SELECT rowid, photos, stamp, given FROM answers WHERE settings = ?"
        return ((row, Keys(*keys)) for row, *keys in self._database.execute(query, (self._key,)))

    def read(self, row: int) -> list[Prediction]:
        query = "SELECT records FROM answers WHERE rowid = ?"
        [records] = self._database.execute(query, (row,)).fetchone()
        return list(map(Prediction.from_dict, json.loads(records)))

    def add(self, keys: Keys, predictions: Sequence[Prediction], row: int | None = None) -> int:
        """In a new row, or in place of `row`. Gives the row."""
        records = json.dumps([each.to_dict() for each in predictions], separators=(",", ":"))
        query = "REPLACE INTO answers (rowid, settings, photos, stamp, given, records) VALUES "
        values = (row, self._key, *keys, records)
        return self._database.execute(f"{query}(?, ?, ?, ?, ?, ?)", values).lastrowid or 0

    def save(self) -> None:
        self._database.commit()

    def note(self, contents: Contents) -> None:
        query = "UPDATE run SET size = ?, checksum = ?, next = ?, replacement = NULL"
        self._database.execute(query, contents)
        self.save()

    def note_replacement(self, contents: Contents) -> None:
        self._database.execute("UPDATE run SET replacement = ?", (json.dumps(contents[:2]),))
        self.save()

    def take_over(self, contents: Contents) -> None:
        """The result file is now this run's."""
        query = "UPDATE run SET settings = ?, finished = 0"
        self._database.execute(query, (json.dumps(self._settings),))
        self.note(contents)

    def finish(self, rows: Iterable[int]) -> None:
        """Drop every answer but `rows`, which the result file holds."""
        stale = {row for [row] in self._database.execute("SELECT rowid FROM answers")} - set(rows)
        self._database.executemany("DELETE FROM answers WHERE rowid = ?", zip(stale))
        self._database.execute("UPDATE run SET finished = 1")
        self.save()


@contextmanager
def open_journal(output: Path, settings: dict[str, Any]) -> Iterator[Journal]:
    """Held by one run at a time."""
    path = journal_path(output)
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            _bring_up_to_date(database, path)
            try:
                yield Journal(database, settings)
            finally:  # However the run ends, its answers are worth keeping.
                with suppress(sqlite3.Error):
                    database.commit()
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


def _bring_up_to_date(database: sqlite3.Connection, path: Path) -> None:
    tables, owner, version = (
        database.execute(query).fetchone()[0]
        for query in (
            "SELECT count(*) FROM sqlite_master",
            "PRAGMA application_id",
            "PRAGMA user_version",
        )
    )
    if tables and owner != _APPLICATION_ID:
        raise SpeciesIdError(f"{path} is another program's file. Choose another output.")
    if version > FORMAT_VERSION:
        raise SpeciesIdError(f"{path} is from a newer speciesid. Upgrade to go on with it.")
    if version < FORMAT_VERSION:
        database.create_function("settings_key", 1, lambda text: _settings_key(json.loads(text)))
        script = _FROM_FORMAT_1 if tables else _SCHEMA
        database.executescript(f"BEGIN; {script} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")


def _cannot_write(output: Path, why: object) -> SpeciesIdError:
    return SpeciesIdError(
        f"Cannot write {output} ({why}). Check that the disk has room and the file is not open "
        "elsewhere. The same command then goes on from where this one stopped."
    )
