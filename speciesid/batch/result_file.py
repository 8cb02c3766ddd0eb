"""Writing a result file so that it never holds less than it did."""

import io
import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from speciesid.batch.journal import Contents, Journal
from speciesid.files import drop_earlier_results, move_files, sync
from speciesid.media.find import is_hidden

_SECONDS_BETWEEN_SAVES = 0.5
_MOST_UNSAVED_BYTES = 1 << 18


def is_as_noted(path: Path, journal: Journal) -> bool:
    """Whether the result file is exactly as the last run left it."""
    found = next((each for each in journal.contents if _holds(path, each)), None)
    if found and len(journal.contents) > 1:
        journal.note(found)
    return found is not None


def _holds(path: Path, contents: Contents) -> bool:
    if path.is_dir():
        return _contents_of(path) == contents
    (size, checksum, after), found = contents, 0
    with path.open("rb") as file:
        while size and (block := file.read(min(size, 1 << 20))):
            size, found = size - len(block), zlib.crc32(block, found)
        return not size and found == checksum and after.startswith(file.read(len(after) + 1))


def _contents_of(path: Path) -> Contents:
    """Of a folder, which may also hold the photos, only the start of each file is read."""
    size = checksum = 0
    for each in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if each == path or (each.is_file() and not is_hidden(each.name)):
            size += each.stat().st_size
            with each.open("rb") as file:
                checksum = zlib.crc32(file.read(-1 if each == path else 1 << 16), checksum)
    return Contents(size, checksum)


class Draft:
    """A hidden file or folder, which replaces the result only when it is complete."""

    def __init__(self, path: Path, journal: Journal, is_folder: bool = False) -> None:
        self._path, self._journal, self._saved_at = path.resolve(), journal, 0.0
        self._draft = self._path.with_name(f".{self._path.name}.draft")
        self._discard()
        if is_folder:
            self._draft.mkdir()
        self.out: IO[bytes] | Path = self._draft if is_folder else self._draft.open("w+b")

    def between_records(self) -> None:
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self._journal.save()
            self._saved_at = time.monotonic()

    def complete(self) -> None:
        if isinstance(self.out, Path):
            self._path.mkdir(exist_ok=True)
            drop_earlier_results(self._draft, self._path)
            move_files(self._draft, self._path)
            self._journal.take_over(_contents_of(self._path))
        else:
            self.out.close()
            sync(self._draft)
            self._replace(_contents_of(self._draft))

    def close(self) -> None:
        if not isinstance(self.out, Path):
            with suppress(OSError):
                self.out.close()
        self._discard()

    def _replace(self, contents: Contents) -> None:
        with suppress(OSError):
            shutil.copymode(self._path, self._draft)
        self._journal.note_replacement(contents)
        self._draft.replace(self._path)
        self._journal.take_over(contents)

    def _discard(self) -> None:
        shutil.rmtree(self._draft, ignore_errors=True)
        with suppress(OSError):
            self._draft.unlink()


class GrowingDraft(Draft):
    """Text goes to the draft until that `may_replace` the file, and then to the file itself."""

    def __init__(self, path: Path, journal: Journal, may_replace: Callable[[], bool]) -> None:
        super().__init__(path, journal)
        cast(IO[bytes], self.out).close()
        self.out = self._unsaved = _Unsaved()
        self._target, self._may_replace, self._written = self._draft, may_replace, Contents(0, 0)
        self._earlier_size = self._path.stat().st_size if self._path.exists() else 0

    def between_records(self) -> None:
        due = time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES
        if due or self._unsaved.tell() > _MOST_UNSAVED_BYTES:
            self._save()
            if self._written.size >= self._earlier_size and self._may_replace():
                self._go_live()

    def complete(self) -> None:
        self._save()
        self._go_live()
        self._journal.note(self._written)

    def _save(self) -> None:
        piece = self._unsaved.getvalue()
        self._unsaved.truncate(self._unsaved.seek(0))
        if self._target == self._path:
            self._journal.note(self._written._replace(next=piece))
        else:
            self._journal.save()
        with self._target.open("ab") as file:
            file.write(piece)
        sync(self._target)
        size, checksum, _ = self._written
        self._written = Contents(size + len(piece), zlib.crc32(piece, checksum))
        self._saved_at = time.monotonic() if self._written.size else 0

    def _go_live(self) -> None:
        if self._target != self._path:
            self._replace(self._written)
            self._target = self._path


class _Unsaved(io.BytesIO):
    def close(self) -> None:
        """A writer may close its file before the last piece is saved."""

    def seekable(self) -> bool:
        return False
