"""Keywords in XMP sidecars. docs/photographers.md says which program reads which."""

import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from speciesid.errors import DataError, ImageError, SpeciesIdError, some
from speciesid.files import atomic_file
from speciesid.formats.moved import below_common_folder
from speciesid.formats.xmp_packet import Keyword, Packet
from speciesid.media.find import RAW_SUFFIXES, is_video
from speciesid.media.formats import opened
from speciesid.plugin.contracts import Layout
from speciesid.progress import log
from speciesid.records import Prediction
from speciesid.taxonomy.taxon import BROAD

# Programs split keywords at these, and XML has no place for control characters.
_UNFIT = re.compile(r"[\s|,;/\x00-\x1f\ud800-\udfff\ufffe\uffff]+")


def write_xmp(predictions: Iterable[Prediction], out: Path | None, layout: Layout) -> None:
    """Beside the photos, or else below `out`, in the same arrangement."""
    by_photo: dict[str, list[Keyword]] = defaultdict(list)
    for p in predictions:
        # A photo with no name is listed too, since it may have had one.
        for path in () if p.error else (*p.seen_in, *(frame.path for frame in p.frames)):
            by_photo[path] += (
                [_keyword(p)] if p.status == "identified" and path in p.seen_in else []
            )
    relative = below_common_folder(by_photo, layout)
    sidecars: dict[Path, tuple[Path, list[Keyword]]] = {}
    for path, keywords in by_photo.items():
        photo = out / relative[path] if out else Path(path)
        for sidecar in _sidecars(photo):
            sidecars.setdefault(sidecar, (photo, []))[1].extend(keywords)
    changed, failures = 0, []
    for sidecar, (photo, keywords) in sidecars.items():
        try:
            changed += _update(sidecar, photo, keywords)
        except (SpeciesIdError, OSError) as error:
            failures.append(f"{sidecar} ({getattr(error, 'strerror', None) or error})")
    named = sum(map(bool, by_photo.values()))
    log.info(f"Photos with keywords: {named:,}. Sidecars that are new or changed: {changed:,}.")
    if failures:
        raise DataError(
            f"Sidecars that were left as they are ({len(failures):,}): {some(failures)}."
        )


def _keyword(p: Prediction) -> Keyword:
    """Only the answer counts, and never a candidate."""
    species = " ".join((p.scientific_name or "").split()[:2]) if p.rank == "subspecies" else None
    common = None if p.rank in BROAD else p.common_name  # Those are known only in English.
    ranks = p.order, p.family, p.genus, species, p.scientific_name or p.name, common
    return tuple(dict.fromkeys(filter(None, (_UNFIT.sub(" ", x or "").strip() for x in ranks))))


def _sidecars(photo: Path) -> Iterator[Path]:
    """NAME.EXT.xmp, and for a RAW file NAME.xmp. Another file's NAME.xmp only if it is there."""
    yield _as_found(photo.with_name(f"{photo.name}.xmp"))
    short = _as_found(photo.with_suffix(".xmp"))
    if photo.suffix.lower() in RAW_SUFFIXES:
        yield short
    elif short.exists():
        raws = (photo.with_suffix(each) for x in RAW_SUFFIXES for each in (x, x.upper()))
        yield from () if any(map(os.path.exists, raws)) else [short]


def _as_found(sidecar: Path) -> Path:
    upper = sidecar.with_suffix(".XMP")
    return upper if not sidecar.exists() and upper.exists() else sidecar


def _update(sidecar: Path, photo: Path, keywords: list[Keyword]) -> bool:
    if not (is_there := sidecar.exists()) and not keywords:
        return False
    packet = Packet(sidecar.read_bytes() if is_there else None)
    if not is_there and (earlier := _earlier(photo)):
        packet.inherit(earlier)
    if not packet.set_own(keywords) and is_there:
        return False
    if is_there and not os.access(sidecar, os.W_OK):
        raise DataError("it is read-only")
    sidecar.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(sidecar.resolve(), durable=is_there) as file:
        file.write(packet.to_bytes())
        if is_there:
            shutil.copymode(sidecar, file.name)
    return True


def _earlier(photo: Path) -> Packet | None:
    """What a program reads today, which a new sidecar would hide."""
    with suppress(DataError, ImageError):
        if others := [each for each in _sidecars(photo) if each.exists()]:
            return Packet(others[0].read_bytes())
        if not is_video(photo) and photo.suffix.lower() not in RAW_SUFFIXES:
            with opened(photo) as image:
                embedded = image.info.get("xmp")
            return Packet(embedded) if isinstance(embedded, bytes) else None
    return None
