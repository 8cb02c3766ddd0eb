"""Finding the photos of a result file, which may have moved with it."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from speciesid.errors import DataError, some
from speciesid.media.decode import metadata_of
from speciesid.media.matching import endings
from speciesid.media.metadata import fingerprint
from speciesid.plugin.contracts import Layout
from speciesid.progress import log
from speciesid.records import Prediction

_SAMPLE = 12


def find_again(records: Sequence[Prediction], folders: Sequence[Path]) -> Callable[[str], Path]:
    """From a record's path to its file: the end of that path, below one of `folders`."""
    readable = [p for p in records if p.path and not p.error]
    sample = readable[:: 1 + len(readable) // _SAMPLE]

    def place(path: str, folder: Path, dropped: int) -> Path:
        return Path(os.path.abspath(folder / endings(path)[: dropped + 1][-1]))  # noqa: PTH100

    def fit(folder: Path, dropped: int) -> tuple[int, int]:
        """How many are the very photos, and how many are there at all, as their paths say."""
        found = [(p, place(p.path or "", folder, dropped)) for p in sample]
        # A short ending fits too many files to be trusted without a hash.
        same = sum(bool(p.fingerprint) and is_photo_of(p, path) for p, path in found)
        return same, 0 if dropped else sum(os.path.isfile(path) for _, path in found)  # noqa: PTH113

    best, most = (folders[0], 0), (0, 0)
    for dropped in range(max((len(endings(p.path or "")) for p in sample), default=0)):
        for folder in folders:
            if most[0] < len(sample) and (count := fit(folder, dropped)) > most:
                best, most = (folder, dropped), count
    if sample and not any(most):
        raise DataError(
            f"Cannot find the photos (such as {sample[0].path}). Give --root, the folder in which "
            "`speciesid predict` was run."
        )
    return lambda path: place(path, *best)


def where_they_are(records: Sequence[Prediction], folders: Sequence[Path]) -> list[Prediction]:
    """With their photos' present paths, less those whose photo is gone or has been replaced."""
    place, moved, lost = find_again(records, folders), [], []
    for p in (p for p in records if p.path and not p.error):
        if is_photo_of(p, path := place(p.path or "")):
            photos = tuple(str(place(each or "")) for each in p.photos)
            frames = tuple(replace(each, path=str(place(each.path))) for each in p.frames)
            moved.append(replace(p, path=str(path), photos=photos, frames=frames))
        else:
            lost.append(p.path)
    if lost:
        log.warning(f"Left out photos that are gone or have changed ({len(lost):,}): {some(lost)}.")
    return moved


def is_photo_of(p: Prediction, path: Path) -> bool:
    try:
        # The fingerprint is quick to take, and the id outlasts a change of keywords.
        if fingerprint(path) == p.fingerprint or not (p.fingerprint or p.photo_id):
            return True
    except (OSError, ValueError):
        return False
    return bool(p.photo_id and (found := metadata_of(path)) and found.photo_id == p.photo_id)


def below_common_folder(paths: Collection[str], layout: Layout) -> dict[str, str]:
    """Each path from the root, or else from the folder that holds them all."""
    if paths and not layout.root:
        folders = {os.path.dirname(os.path.abspath(path)) for path in paths}  # noqa: PTH100, PTH120
        layout = replace(layout, root=Path(os.path.commonpath(list(folders))))
    return {path: layout.relative(path) for path in paths}
