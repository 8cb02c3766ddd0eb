"""What the app reviews: a result file, the uploads that a person chose to keep, and verdicts."""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from speciesid.errors import DataError, writing
from speciesid.files import PathLike, atomic_file, local_path
from speciesid.formats import read_results
from speciesid.formats.corrections import FILE_NAME, Row, Verdicts
from speciesid.formats.names import Names
from speciesid.media.decode import Photo
from speciesid.media.find import SUFFIXES
from speciesid.media.formats import named_bytes
from speciesid.models.tasks import task_behind
from speciesid.plugin.registry import registry
from speciesid.progress import printable
from speciesid.records import Prediction
from speciesid.taxonomy.languages import ENGLISH
from speciesid.taxonomy.taxon import Taxon
from speciesid.web.photos import Shown, page_data, photos_of, short_hash
from speciesid.web.server.store import Store

_KEPT = "speciesid-kept"


class Project:
    def __init__(
        self,
        results: PathLike | None,
        root: PathLike | None,
        corrections: PathLike | None,
        classes: Sequence[Taxon],
        language: str | None,
    ) -> None:
        source = local_path(results) if results else None
        self.kept = source.with_name(_KEPT) if source else Path(_KEPT)
        self._title = printable(source.name) if source else "kept photos"
        self._classes, self._language = classes, registry().languages.code(language)
        self._given, self._given_photos = photos_of(source, root) if source else ([], [])
        self._listing, self._turn = self.kept / "results.jsonl", threading.Lock()
        self._uploads = list(read_results(self._listing)) if self._listing.exists() else []
        if self._given:  # What is kept later, in any language, does not change the project's.
            self._language = Names(self._given, classes, language).language
        beside = (source or self._listing).with_name(FILE_NAME)
        self.store = Store(local_path(corrections) if corrections else beside)
        self.store.rows()  # A file that cannot be read stops the app before anyone reviews.
        self._list()

    def _list(self) -> None:
        self.records = [*self._given, *self._uploads]
        kept = [Shown(p, 0, self.kept.absolute() / (p.path or "")) for p in self._uploads]
        self.photos = [*self._given_photos, *kept]
        self.by_id = {each.ids[0]: each for each in self.photos}

    @property
    def task(self) -> str | None:
        return task_behind(self.records[0]) if self.records else None

    def names(self, language: str | None = None) -> Names:
        return Names(self.records, self._classes, language or self._language or ENGLISH)

    def data(self, language: str | None) -> dict[str, Any]:
        items = [
            (item := each.item())
            | {size: f"api/photos/{item['ids'][0]}/{size}" for size in ("thumbnail", "original")}
            for each in self.photos
        ]
        return page_data(self.photos, self.names(language)) | {
            "language": self._language,
            "title": self._title,
            "store": short_hash(str(self.store.path.absolute())),
            "saved_in": printable(str(self.store.path.absolute())),
            "items": items,
        }

    def judged(self) -> list[Row]:
        """The verdicts on its own photos, with the paths that those have now."""
        verdicts = Verdicts(self.store.rows(), self.names())
        found = ((each, verdicts.on(each.ids, each.path)) for each in self.photos)
        return [verdict.row | each.row for each, verdict in found if verdict]

    def judge(self, verdicts: Sequence[Row]) -> None:
        """A verdict of "open" clears one."""
        if strange := [row["id"] for row in verdicts if row["id"] not in self.by_id]:
            raise DataError(f"The results have no photo {strange[0]}. Reload the page.")
        last = {row["id"]: row | self.by_id[row["id"]].row for row in verdicts}
        dropped = {each for own in last for each in self.by_id[own].ids}
        self.store.save((row for row in last.values() if row["verdict"] != "open"), dropped)

    def keep(self, name: str, contents: bytes, records: Sequence[Prediction]) -> None:
        """In place of any earlier records of this photo."""
        photo_id = Photo(named_bytes(contents, name)).metadata.photo_id
        given = PureWindowsPath(name)
        if given.suffix.lower() not in SUFFIXES or {p.photo_id for p in records} != {photo_id}:
            raise DataError(f"These records are not about the photo {name}.")
        stem = re.sub(r"[^\w-]+", "_", given.stem)[:50]
        path = f"photos/{stem}-{str(photo_id)[1:9]}{given.suffix}"
        new = [replace(p, path=path, photos=(), photo_ids=()) for p in records]
        with self._turn, writing(self.kept):
            (self.kept / path).parent.mkdir(parents=True, exist_ok=True)
            with atomic_file(self.kept / path) as file:
                file.write(contents)
            others = [p for p in self._uploads if p.path != path]
            is_new = len(others) == len(self._uploads)
            with self._listing.open("ab") if is_new else atomic_file(self._listing) as file:
                file.write(as_jsonl(new if is_new else others + new))
            self._uploads = others + new
            self._list()


def as_jsonl(records: Sequence[Prediction]) -> bytes:
    return "".join(f"{json.dumps(p.to_dict())}\n" for p in records).encode()
