"""Which entry of a file is about which photo, when the two may have been moved apart."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from speciesid.errors import DataError, some
from speciesid.progress import log
from speciesid.spreadsheet import TableFile

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
# Every card has these folders, so they say nothing of which one it is.
CAMERA_FOLDER = re.compile(r"dcim|\d{3}[a-z_]\w{4}", re.IGNORECASE)
_DRIVE = re.compile(r"[a-z]:|")
_SERIAL = re.compile(r"\d+|(?<=[a-z])[A-Z]$|(?<=[\W_])[A-Za-z]$")


def match_paths(
    source: TableFile, entries: Sequence[str], photos: Sequence[str | None]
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
    shared, endings = _endings(moved)
    by_ending: dict[str, dict[str, Path]] = defaultdict(dict)
    for photo, target in zip(photos, real, strict=True) if moved else ():
        if photo and target and target not in claims:
            parts = Path(os.path.abspath(photo)).parts  # noqa: PTH100
            for start in range(1, len(parts)):
                by_ending[_folded("/".join(parts[start:]))][target] = Path(*parts[:start])
    is_anchored, checked = bool(claims), set()
    for position, ending in endings.items():
        if len(fits := by_ending.get(ending, {})) > 1:
            raise DataError(
                f"{source} names {entries[position]}, which could be any of {some(sorted(fits))}. "
                "Put that file in the folder that its paths start from."
            )
        for target, base in fits.items():
            if base not in checked and not _lies_at_start(source, shared, base):
                if is_anchored:  # Its other entries show that it is about the photos beside it.
                    continue
                _check_folder(source, entries[position], shared, base)
            checked.add(base)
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
        log.warning(f"Photos that {source} has no entry for ({len(missing)}): {some(missing, 3)}.")
    if unused := [entry for position, entry in moved.items() if position not in used]:
        log.warning(f"Entries of {source} that match no photo ({len(unused)}): {some(unused, 3)}.")
    return matches


def _endings(entries: dict[int, str]) -> tuple[str, dict[int, str]]:
    """The folder that full paths from another computer share, and each entry without it."""
    full = [entry for entry in entries.values() if _ABSOLUTE.match(entry)]
    shared = os.path.commonprefix(full).rpartition("/")[0]  # noqa: RUF071
    return shared, {i: _folded(entry.removeprefix(f"{shared}/")) for i, entry in entries.items()}


def _lies_at_start(source: TableFile, shared: str, base: Path) -> bool:
    """Whether the file is in `base`, or above it by folders that its own paths have too."""
    theirs, home = shared.split("/"), source.parent.resolve()
    while base.resolve() != home:
        if (
            not theirs
            or _folded(theirs.pop()) != _folded(base.name)
            or not CAMERA_FOLDER.fullmatch(base.name)
        ):
            return False
        base = base.parent
    return True


def _check_folder(source: TableFile, entry: str, shared: str, base: Path) -> None:
    """Cameras reuse file names, so raise unless `base` is the folder that `entry` starts from."""
    theirs = [name for name in shared.split("/") if not _DRIVE.fullmatch(name.lower())]
    ending = entry.removeprefix(f"{shared}/")
    is_placed = not all(map(CAMERA_FOLDER.fullmatch, ending.split("/")[:-1]))
    while theirs and _folded(theirs[-1]) == _folded(base.name):
        is_placed |= not CAMERA_FOLDER.fullmatch(base.name)
        ending, base = f"{theirs.pop()}/{ending}", base.parent
    if theirs:
        is_other = os.path.isfile(base.parent / theirs[-1] / ending)  # noqa: PTH113
        if is_other or not is_placed or _in_one_series(theirs[-1], base.name):
            raise DataError(
                f"{source} is about other photos: it names {entry}, and not {base / ending}. "
                "If the folder was only renamed, put that file in it."
            )
        return
    while CAMERA_FOLDER.fullmatch(base.name):
        ending, base = f"{base.name}/{ending}", base.parent
    # The same camera may also be filed under another site or year.
    for folder in (base, *base.parents)[:3]:
        if source.parent.resolve().is_relative_to(folder.resolve()):
            return
        for other in () if _mentions(source, folder) else folder.parent.glob("*"):
            rival = _in_one_series(other.name, folder.name) or _mentions(source, other)
            if rival and os.path.isfile(other / base.relative_to(folder) / ending):  # noqa: PTH113
                raise DataError(
                    f"{source} names {entry}, which could be in {folder} or in {other}. "
                    "Put that file in the folder that its paths start from."
                )


def _in_one_series(one: str, other: str) -> bool:
    """As siteA and siteB are, or cam01 and cam02."""
    both = _SERIAL.search(one) and _SERIAL.search(other)
    return bool(both) and one != other and _SERIAL.sub("", one) == _SERIAL.sub("", other)


def _mentions(file: TableFile, folder: Path) -> bool:
    word = rf"(?<![^\W_]){re.escape(folder.name)}(?![^\W_])"
    return bool(re.search(word, file.stem, re.IGNORECASE))


def _folded(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).casefold())


def endings(path: str) -> list[str]:
    """The path, and then what is left of it without its first folder, its second, and so on."""
    parts = path.replace("\\", "/").split("/")
    return [path, *("/".join(parts[start:]) for start in range(1, len(parts)))]
