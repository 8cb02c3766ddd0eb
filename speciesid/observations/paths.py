"""Which entry of a file is about which photo, when the two may have been moved apart."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from speciesid.errors import DataError, some
from speciesid.progress import say

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")


def match_paths(
    source: Path, entries: Sequence[str], photos: Sequence[str | None]
) -> list[int | None]:
    """For each photo, the position of its entry in the file `source`.

    An entry is a path from that file's folder, or failing that the end of one photo's path.
    """
    entries = [entry.replace("\\", "/") for entry in entries]
    real = [os.path.realpath(photo) if photo else None for photo in photos]
    claims: dict[str, list[int]] = defaultdict(list)
    moved = {}
    for position, entry in enumerate(entries):
        if os.path.isfile(path := source.parent / entry):  # noqa: PTH113 (Path's may raise)
            claims[os.path.realpath(path)].append(position)
        else:
            moved[position] = entry
    by_ending: dict[str, set[str]] = defaultdict(set)
    for photo, target in zip(photos, real, strict=True) if moved else ():
        if photo and target and target not in claims:
            parts = _folded(Path(photo).absolute().as_posix()).split("/")
            for start in range(len(parts)):
                by_ending["/".join(parts[start:])].add(target)
    for position, ending in _endings(moved).items():
        if len(fits := by_ending.get(ending, ())) > 1:
            raise DataError(
                f"{source} names {entries[position]}, which could be any of {some(sorted(fits))}. "
                "Put that file in the folder that its paths start from."
            )
        for target in fits:
            claims[target].append(position)
    for target in real:
        if target and len(claims.get(target, ())) > 1:
            raise DataError(f"{source} has more than one entry for {target}. Keep one.")
    matches = [claims[target][0] if target in claims else None for target in real]
    used = set(matches)
    missing = [photo for photo, match in zip(photos, matches, strict=True) if match is None]
    if len(missing) == len(photos):
        raise DataError(f"{source} is about none of these photos. It names {some(entries, 3)}.")
    if missing:
        say(f"Photos that {source} has no entry for ({len(missing)}): {some(missing, 3)}.")
    if unused := [entry for position, entry in moved.items() if position not in used]:
        say(f"Entries of {source} that match no photo ({len(unused)}): {some(unused, 3)}.")
    return matches


def _endings(entries: dict[int, str]) -> dict[int, str]:
    """Full paths from another computer lose the folder that they all share."""
    endings = {position: _folded(entry) for position, entry in entries.items()}
    full = [ending for ending in endings.values() if _ABSOLUTE.match(ending)]
    shared = os.path.commonprefix(full).rpartition("/")[0]  # noqa: RUF071
    return {position: e.removeprefix(f"{shared}/") for position, e in endings.items()}


def _folded(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).casefold())
