"""Photos copied or linked into a folder for each answer. Nothing is moved, replaced or deleted."""

import filecmp
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, count, groupby
from pathlib import Path

from speciesid.errors import SpeciesIdError, writing
from speciesid.files import has_contents, sibling
from speciesid.media.find import COPIES
from speciesid.media.metadata import fingerprint
from speciesid.plugin.contracts import Layout
from speciesid.progress import log
from speciesid.records import Prediction

_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|(com|lpt)\d)(\..*)?", re.IGNORECASE)
_MOST_BYTES = 200


def write_folders(predictions: Iterable[Prediction], out: Path, layout: Layout) -> None:
    was_filled, done = has_contents(out), Counter[bool]()
    if not was_filled:
        out.mkdir(exist_ok=True)
        (out / COPIES).touch()
    for p in _sharpest(predictions):
        folder = out / _folder_name(
            p.name or ("discarded" if p.verdict == "discarded" else p.status)
        )
        if not folder.resolve().is_relative_to(out.resolve()):
            raise SpeciesIdError(f"{folder} is a link that leads out of {out}. Remove it.")
        for photo in p.seen_in:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                done[_put(Path(photo), folder, layout.link)] += 1
    log.info(f"{'Linked' if layout.link else 'Copied'} into {out}: {done[True]:,} files.")
    if was_filled and done[True]:
        log.warning(f"{out} held files already. One whose answer changed is in its old folder too.")


def _sharpest(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
    """Of a photo's animals, not those that may be one more of a species that it is filed under."""
    for _, together in groupby((p for p in predictions if not p.error), key=lambda p: p.seen_in):
        own = list(together)
        above = {rank for p in own for rank in (p.genus, p.family, p.order) if rank != p.name}
        is_named = any(p.status == "identified" for p in own)
        for p in own:
            if not (p.name in above if p.name else p.status == "unknown" and is_named):
                yield p


def _folder_name(answer: str) -> str:
    """One part of a path, which every system accepts and shows."""
    short = answer.encode(errors="replace")[:_MOST_BYTES].decode(errors="ignore")
    name = _FORBIDDEN.sub("_", short) or "_"
    return f"_{name}" if _RESERVED.fullmatch(name) else name


def _put(photo: Path, folder: Path, link: bool) -> bool:
    """False if it is there already."""
    stem = os.fsdecode(os.fsencode(photo.stem)[:_MOST_BYTES])
    # By its contents, so that a thousand cards' IMG_0001 need not be tried in turn.
    others = (f"{stem}-{fingerprint(photo)[1:9]}{'+' * n}{photo.suffix}" for n in count())
    for target in (folder / name for name in chain([photo.name], others)):
        if not os.path.lexists(target):
            break
        if target.is_file() and (target.samefile(photo) or filecmp.cmp(target, photo, False)):
            return False
    if link:
        target.symlink_to(photo.resolve(strict=True))
        return True
    partial = sibling(target, "partial")
    try:
        shutil.copy2(photo, partial)
        partial.rename(target)
    finally:
        partial.unlink(missing_ok=True)
    return True
