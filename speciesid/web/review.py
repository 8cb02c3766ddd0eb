"""From a result file to a page on which to check it, which needs no server."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

from speciesid.errors import DataError, ImageError, SpeciesIdError, some
from speciesid.files import PathLike, atomic_file, local_path
from speciesid.formats.corrections import FILE_NAME, Row, Verdicts, read_rows
from speciesid.formats.names import Names
from speciesid.identifier import load
from speciesid.media.find import NOT_PHOTOS
from speciesid.media.prefetch import map_ahead
from speciesid.progress import log, printable, track
from speciesid.spreadsheet import TableLike, table_files
from speciesid.web.page import page_html
from speciesid.web.photos import Shown, page_data, photos_of, short_hash


def review(
    results: PathLike,
    out: PathLike | None = None,
    *,
    model: PathLike | None = None,
    root: PathLike | None = None,
    corrections: "TableLike | Iterable[TableLike] | None" = None,
    language: str | None = None,
) -> Path:
    """Make the review page for a result file, and give its path."""
    source = local_path(results)
    records, photos = photos_of(source, root)
    names = Names(records, load(model).taxa if model else (), language)
    rows = [row for table in table_files(corrections) for row in read_rows(table)]
    verdicts = Verdicts(rows if corrections is not None else _beside(source), names)
    judged = [verdict.row for each in photos if (verdict := verdicts.on(each.ids, each.path))]
    verdicts.report()

    folder = local_path(out) if out else source.with_name(f"{source.stem}-review")
    made = map_ahead(partial(_thumbnail, _prepared(folder)), photos)
    items = [
        each.item() | {"thumbnail": name, "original": _address(each, name, folder)}
        for name, each in zip(track(made, len(photos), "Thumbnails"), photos, strict=True)
    ]
    if lost := [item["path"] for item in items if not item["thumbnail"] and "error" not in item]:
        log.warning(f"Photos that are gone or have changed ({len(lost):,}): {some(lost, 3)}.")
    data = page_data(photos, names) | {
        "title": printable(source.name),
        "store": short_hash(str(folder.resolve())),
        "items": items,
        "verdicts": judged + verdicts.leftovers,
    }
    with atomic_file(page := folder / "index.html") as file:
        file.write(page_html({"review": data}).encode())
    return page


def _beside(results: Path) -> list[Row]:
    if not (path := results.with_name(FILE_NAME)).exists():
        return []
    try:
        rows = list(read_rows(path))
    except DataError as error:
        log.warning(f"Shows no verdicts from {path}. {error}")
        return []
    log.info(f"Showing the verdicts of {path}.")
    return rows


def _prepared(folder: Path) -> Path:
    ours = (folder / NOT_PHOTOS).exists()
    if folder.exists() and not ours and (not folder.is_dir() or any(folder.iterdir())):
        raise SpeciesIdError(f"{folder} holds something else. Choose a new or empty folder.")
    (folder / "thumbnails").mkdir(parents=True, exist_ok=True)
    (folder / NOT_PHOTOS).touch()
    return folder


def _thumbnail(folder: Path, shown: Shown) -> str | None:
    """Its path in `folder`, or None if the photo cannot be read. It is made only once."""
    with suppress(OSError, ValueError, ImageError):
        status = shown.file.stat()
        identity = shown.ids, shown.record.box, status.st_size, status.st_mtime_ns
        if not (folder / (name := f"thumbnails/{short_hash(identity)}.jpg")).exists():
            if shown.record.frame_seconds is not None:
                with atomic_file(folder / _whole_frame(name), durable=False) as file:
                    file.write(shown.original())
            picture = shown.thumbnail()
            with atomic_file(folder / name, durable=False) as file:
                file.write(picture)
        return name
    return None


def _whole_frame(thumbnail: str) -> str:
    return thumbnail.replace(".jpg", "-frame.jpg")


def _address(shown: Shown, thumbnail: str | None, folder: Path) -> str:
    """From the page, so that the two can move together."""
    if thumbnail and shown.record.frame_seconds is not None:
        return _whole_frame(thumbnail)
    file = shown.file
    try:
        return "./" + quote(os.fsencode(Path(os.path.relpath(file, folder)).as_posix()))
    except ValueError:  # They are on different drives.
        return file.as_uri()
