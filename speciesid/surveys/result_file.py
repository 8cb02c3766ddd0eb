"""Writing a result file so that it never holds less than it did."""

import os
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from speciesid.surveys.journal import Contents, Journal

_SECONDS_BETWEEN_SAVES = 0.5
_MOST_UNSAVED_BYTES = 1 << 18


def is_as_noted(path: Path, journal: Journal) -> bool:
    """Whether the result file is exactly as the last run left it."""
    found = next((each for each in journal.contents if _holds(path, each)), None)
    if found and len(journal.contents) > 1:
        journal.note(found)
    return found is not None


def _holds(path: Path, contents: Contents) -> bool:
    (size, checksum, after), found = contents, 0
    with path.open("rb") as file:
        while size and (block := file.read(min(size, 1 << 20))):
            size, found = size - len(block), zlib.crc32(block, found)
        return not size and found == checksum and after.startswith(file.read(len(after) + 1))


class ResultFile:
    """Rows go to a hidden draft until that is complete or `may_replace` the file, and from then on
    to the file itself."""

    def __init__(self, path: Path, journal: Journal, may_replace: Callable[[], bool]) -> None:
        self._path, self._journal, self._may_replace = path.resolve(), journal, may_replace
        self._target = self._path.with_name(f".{self._path.name}.draft")
        self._target.write_bytes(b"")
        self._earlier_size = self._path.stat().st_size if self._path.exists() else 0
        self._written, self._unsaved, self._saved_at = Contents(0, 0), bytearray(), 0.0

    def write(self, text: str) -> None:
        self._unsaved += text.encode(errors="backslashreplace")

    def flush(self) -> None:
        due = time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES
        if due or len(self._unsaved) > _MOST_UNSAVED_BYTES:
            self._save()
            if self._written.size >= self._earlier_size and self._may_replace():
                self._replace()

    def complete(self) -> None:
        self._save()
        self._replace()
        self._journal.note(self._written)

    def close(self) -> None:
        if self._target != self._path:
            with suppress(OSError):
                self._target.unlink()

    def _save(self) -> None:
        piece, self._unsaved = bytes(self._unsaved), bytearray()
        if self._target == self._path:
            self._journal.note(self._written._replace(next=piece))
        else:
            self._journal.save()
        with self._target.open("ab") as file:
            file.write(piece)
            file.flush()
            os.fsync(file.fileno())
        size, checksum, _ = self._written
        self._written = Contents(size + len(piece), zlib.crc32(piece, checksum))
        self._saved_at = time.monotonic() if self._written.size else 0

    def _replace(self) -> None:
        if self._target != self._path:
            with suppress(OSError):
                shutil.copymode(self._path, self._target)
            self._journal.note_replacement(self._written)
            self._target = self._target.replace(self._path)
            self._journal.take_over(self._written)
