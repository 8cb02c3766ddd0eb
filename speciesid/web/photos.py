"""The photos behind some records: where they lie now, and what the page is told of each."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PIL import Image

from speciesid.batch.journal import is_unfinished
from speciesid.errors import DataError, ImageError
from speciesid.files import PathLike, local_path
from speciesid.formats import read_results
from speciesid.formats.corrections import BOX, Row, is_detected_other
from speciesid.formats.moved import find_again, is_photo_of
from speciesid.formats.names import Names
from speciesid.media.box import WHOLE
from speciesid.media.decode import Photo, load_image
from speciesid.media.find import DRAWN
from speciesid.media.formats import ImageInput
from speciesid.progress import log, printable
from speciesid.records import Prediction, animal_ids
from speciesid.taxonomy.taxon import BROAD

_THUMBNAIL = 384
_SHOWN = "status name common_name rank confidence reason warnings error captured_at verdict"
_SHOWN += " frame_seconds individual_count"


@dataclass(frozen=True)
class Shown:
    """One card of the page: a record, or one of its photos if it combines several."""

    record: Prediction
    position: int
    file: Path

    @property
    def path(self) -> str:
        return (self.record.photos or [self.record.path])[self.position] or ""

    @property
    def photo_id(self) -> str | None:
        p = self.record
        return p.photo_ids[self.position] if p.photo_ids else p.photo_id

    @property
    def ids(self) -> list[str]:
        return animal_ids(self.record, self.position)[
            : 1 if is_detected_other(self.record) else None
        ]

    @property
    def row(self) -> Row:
        """The cells of a verdict that are about the photo."""
        p = self.record
        row = {
            "path": str(self.file).encode(errors="backslashreplace").decode(),
            "group": short_hash(p.path) if p.photos else "",
            "photo_id": self.photo_id or "",
        }
        # A model finds its own crop again, so only a detector's box is kept.
        return row | dict(zip(BOX, map(str, (p.box_confidence and p.box) or ()), strict=False))

    def item(self) -> dict[str, Any]:
        p = self.record
        return {name: value for name in _SHOWN.split() if (value := getattr(p, name))} | {
            "path": printable(self.path),
            "box": p.box,
            **({"frame_count": len(p.seen_in)} if p.frames else {}),
            "candidates": [
                {"label": c.label, "probability": round(c.probability, 4)} for c in p.candidates[:9]
            ],
            "ids": self.ids,
            "id_is_path": not p.fingerprint or not p.candidates,
            "row": self.row,
        }

    def thumbnail(self) -> bytes:
        box = self.record.box or WHOLE
        # A third, since a photo is decoded at twice the size that is asked for.
        photo = Photo(self._source(), _THUMBNAIL // 3, box, with_metadata=False)
        whole = photo.decoded(_THUMBNAIL // 3, box)
        return as_jpeg(whole.thumbnail(_THUMBNAIL, box.squared(whole.aspect, 1.05)), 80)

    def original(self) -> bytes:
        """At full size, in a form that every browser shows, and without its metadata."""
        return as_jpeg(load_image(self._source()), 92)

    def _source(self) -> ImageInput:
        p = self.record
        own = replace(p, photo_id=self.photo_id, fingerprint=None) if self.position else p
        if not is_photo_of(own, self.file):
            raise ImageError("it is gone, or another photo has taken its place")
        if p.frame_seconds is None:
            return self.file
        from speciesid.media.video import still_at

        return still_at(self.file, p.frame_seconds)


def as_jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=quality, comment=DRAWN)
    return file.getvalue()


def short_hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:14]


def photos_of(results: Path, root: PathLike | None) -> tuple[list[Prediction], list[Shown]]:
    if not (records := list(read_results(results))):
        raise DataError(f"{results} holds no results.")
    if is_unfinished(results):
        log.warning(f"The run that writes {results} has not finished, so some photos are missing.")
    place = find_again(records, [local_path(root)] if root else [Path(), results.parent])
    return records, [
        Shown(p, position, place(path))
        for p in records
        for position, path in enumerate(p.photos or [p.path])
        if path
    ]


def page_data(photos: Sequence[Shown], names: Names) -> dict[str, Any]:
    """A name is a label, name, common name, rank, other spellings, and whether the model has it."""
    classes = {taxon.name for taxon in names.classes}
    others = (taxon for name, taxon in names.known.items() if name not in classes)
    return {
        "maker": "; ".join(dict.fromkeys(each.record.maker for each in photos)),
        "language": names.language,
        "names": [
            [
                # A model cannot learn a higher rank as one more class, so that has no label.
                "" if not own and t.rank in BROAD else t.label,
                t.name,
                names.common_name(t) or "",
                t.rank,
                "|".join({t.common_name or "", *t.aliases} - {"", names.common_name(t)}),
                int(own),
                t.not_wildlife or "",
            ]
            for own, taxa in ((True, names.classes), (False, others))
            for t in taxa
        ],
    }
