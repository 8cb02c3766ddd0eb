"""Turning the paths a user gave into a list of photos."""

import codecs
import glob
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from itertools import chain, pairwise
from pathlib import Path

from speciesid.errors import DataError, some
from speciesid.files import is_url
from speciesid.progress import log

RAW_SUFFIXES = frozenset(".arw .cr2 .cr3 .dng .nef .nrw .orf .pef .raf .rw2 .srw".split())  # noqa: SIM905
SUFFIXES = RAW_SUFFIXES | frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jpe .jpeg .jpg .png .tif .tiff .webp".split()  # noqa: SIM905
)
VIDEOS = frozenset({".avi", ".m4v", ".mov", ".mp4"})
SIDECARS = {".aae", ".dop", ".pp3", ".thm", ".xmp"}
_SYSTEM_NAMES = {
    "__macosx",
    "@eadir",
    "thumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
}
# A folder that holds this file is one of speciesid's own, with thumbnails that are not photos.
NOT_PHOTOS = ".speciesid-thumbnails"
# A folder with this file holds copies of photos, which count only if that folder is asked for.
COPIES = ".speciesid-copies"
# Every picture that speciesid draws has this as a comment, near the start of its file.
DRAWN = "Drawn by speciesid, not a photo"
_MARK_BYTES = 512
# Heat maps of version 0.3.0 have only their name to show it.
_UNMARKED = re.compile(r"-explained(-\d+)?\.jpg$")


def is_hidden(name: str) -> bool:
    """What operating systems and archivers leave among photos."""
    return name.startswith(".") or name.lower() in _SYSTEM_NAMES


def is_video(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in VIDEOS


class PhotoFinder:
    """Walks folders in name order and keeps count of the files it passes over."""

    def __init__(self, videos: bool = False) -> None:
        self._lacks_av = videos and not find_spec("av")
        self._suffixes = SUFFIXES | VIDEOS if videos and not self._lacks_av else SUFFIXES
        self._skipped: Counter[str] = Counter()

    def find(self, path: Path, above: frozenset[str] = frozenset()) -> Iterator[Path]:
        """The photos below `path`. What cannot be listed is yielded, and fails when it is read."""
        try:
            names = sorted(os.listdir(path))  # noqa: PTH208 (names alone take the least memory)
        except (OSError, ValueError):
            yield path
            return
        real = os.path.realpath(path)
        if real in above or NOT_PHOTOS in names:  # The first is a link back to a folder above.
            return
        if above and COPIES in names:
            log.info(f"Skipped {path}, which holds sorted copies.")
            return
        for name in names:
            child = path / name
            if not is_hidden(name) and os.path.isdir(child):  # noqa: PTH112 (Path's may raise)
                yield from self.find(child, above | {real})
            elif self._is_photo(child):
                yield child

    def given(self, text: str) -> Iterator[Path]:
        """A file, a folder, or a pattern that no shell has expanded."""
        path = Path(text)
        if not os.path.lexists(path) and (matches := _glob(path)):
            yield from self.listed(matches)
        elif path.suffix.lower() in SIDECARS or _is_litter(path.name) or _is_drawn(path):
            self._is_photo(path)
        else:
            yield from self.find(path)

    def listed(self, paths: Iterable[Path]) -> Iterator[Path]:
        """Paths as a search gives them: other files among them, and a folder before its files."""
        for path, following in pairwise(chain(paths, [Path()])):
            if any(map(_is_litter, path.parts)):
                self._skipped["hidden or system"] += 1
            elif os.path.exists(path.parent.parent / NOT_PHOTOS):  # noqa: PTH110
                self._skipped["review thumbnails"] += 1
            elif os.path.isdir(path):  # noqa: PTH112
                yield from () if following.parent == path != following else self.find(path)
            elif not os.path.lexists(path) or self._is_photo(path):
                yield path

    def _is_photo(self, path: Path) -> bool:
        kind = "hidden or system" if is_hidden(path.name) else path.suffix.lower() or "no suffix"
        if kind in SUFFIXES and _is_drawn(path):
            kind = "drawn by speciesid"
        elif kind == ".mov" and kind in self._suffixes and _is_live_photo(path):
            kind = "Live Photo clips"
        if kind not in self._suffixes:
            self._skipped[kind] += 1
        return kind in self._suffixes

    def report_skipped(self) -> None:
        if self._skipped:
            kinds = some((f"{n:,} {kind}" for kind, n in self._skipped.most_common()), 10)
            log.info(f"Skipped {self._skipped.total():,} files that are not photos: {kinds}.")
        if self._lacks_av and not VIDEOS.isdisjoint(self._skipped):
            log.warning("Video needs the 'video' extra: pip install av")


def _is_live_photo(clip: Path) -> bool:
    return any(os.path.exists(clip.with_suffix(each)) for each in (".HEIC", ".heic"))  # noqa: PTH110


def _is_drawn(path: Path) -> bool:
    if _UNMARKED.search(path.name):
        return True
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png") or not os.path.isfile(path):  # noqa: PTH113
        return False
    with suppress(OSError), path.open("rb", buffering=0) as file:
        return DRAWN.encode() in file.read(_MARK_BYTES)
    return False


def _is_litter(name: str) -> bool:
    return name.startswith("._") or name.lower() in {".ds_store", *_SYSTEM_NAMES}


def _glob(pattern: Path) -> list[Path]:
    """In any letter case. Unlike the glob module, pathlib does not follow links round for **."""
    fixed = next(above for above in (pattern, *pattern.parents) if os.path.lexists(above))
    rest = re.sub(r"\[.+?\]|[a-zA-Z]", _either_case, str(pattern.relative_to(fixed)))
    try:
        found = sorted(fixed.glob(rest)) if glob.has_magic(str(pattern)) else []
    except (OSError, ValueError):
        return []
    return [p for p in found if not any(map(is_hidden, p.relative_to(fixed).parent.parts))]


def _either_case(match: re.Match[str]) -> str:
    return match[0] if len(match[0]) > 1 else f"[{match[0].lower()}{match[0].upper()}]"


def find_photos(paths: Iterable[str | os.PathLike[str]], videos: bool = False) -> list[str]:
    """A path of - stands for a list on stdin."""
    finder = PhotoFinder(videos)
    photos: list[str] = []
    for path in (os.fspath(each) for each in paths):
        found = finder.listed(_stdin()) if path == "-" else finder.given(path)
        photos += [path] if is_url(path) else map(str, found)
    finder.report_skipped()
    return photos


def _stdin() -> Iterator[Path]:
    data = sys.stdin.buffer.read().removeprefix(codecs.BOM_UTF8)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise DataError("The list on stdin is UTF-16. Save it as UTF-8.")
    lines = data.split(b"\0") if b"\0" in data else data.splitlines()
    # Windows puts quotes around the paths that it copies.
    return (Path(os.fsdecode(re.sub(rb'^"(.*)"$', rb"\1", line))) for line in lines if line.strip())
