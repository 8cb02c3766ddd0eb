"""Finding the photos of a result file, which may have moved with it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from speciesid.errors import DataError
from speciesid.media.decode import metadata_of
from speciesid.media.matching import endings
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
        found = [(p, metadata_of(place(p.path or "", folder, dropped))) for p in sample]
        same = sum(
            bool(m and (m.photo_id == p.photo_id or m.fingerprint == p.fingerprint))
            for p, m in found
        )
        return same, 0 if dropped else sum(bool(m) for _, m in found)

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
