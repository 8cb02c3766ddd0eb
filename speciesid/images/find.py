"""Turning the paths a user gave into a list of photos."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from speciesid.errors import some
from speciesid.progress import say

SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
)


def is_hidden(name: str) -> bool:
    """What operating systems and archivers leave among photos."""
    return name.startswith(".") or name in {"__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini"}


class PhotoFinder:
    """Walks folders in name order and keeps count of the files it passes over."""

    def __init__(self) -> None:
        self._skipped: Counter[str] = Counter()

    def find(self, path: Path, above: frozenset[str] = frozenset()) -> Iterator[Path]:
        """The photos below `path`. What cannot be listed is yielded, and fails when it is read."""
        try:
            with os.scandir(path) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield path
            return
        real = os.path.realpath(path)
        if real in above:  # A link back to a folder that is being walked.
            return
        for entry in entries:
            child = path / entry.name
            if is_hidden(entry.name):
                continue
            if os.path.isdir(entry):  # noqa: PTH112 (Path.is_dir raises on denied access)
                yield from self.find(child, above | {real})
            elif child.suffix.lower() in SUFFIXES:
                yield child
            else:
                self._skipped[child.suffix.lower() or "no suffix"] += 1

    def report_skipped(self) -> None:
        if self._skipped:
            kinds = some(f"{count} {suffix}" for suffix, count in self._skipped.most_common())
            say(f"Skipped files in other formats: {kinds}. Convert any photos among them to JPEG.")


def find_photos(paths: Iterable[Path]) -> list[Path]:
    finder = PhotoFinder()
    photos = [photo for path in paths for photo in finder.find(path)]
    finder.report_skipped()
    return photos
