"""From a result file to a page on which to check it."""

import base64
import hashlib
import json
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from speciesid.batch.journal import is_unfinished
from speciesid.errors import DataError, ImageError, SpeciesIdError, some
from speciesid.files import PathLike, atomic_file, local_path
from speciesid.formats import read_results
from speciesid.formats.corrections import animal_ids
from speciesid.identifier import load
from speciesid.media.box import WHOLE, Box
from speciesid.media.decode import load_thumbnail
from speciesid.media.find import DRAWN, NOT_PHOTOS
from speciesid.media.prefetch import map_ahead
from speciesid.models.tasks import classes_behind
from speciesid.progress import log, printable, track
from speciesid.records import Prediction
from speciesid.spreadsheet import as_text
from speciesid.taxonomy.taxon import Taxon


def review(
    results: PathLike,
    out: PathLike | None = None,
    *,
    model: PathLike | None = None,
    root: PathLike | None = None,
) -> Path:
    """Make the review page for a JSONL or CSV result file, and give its path."""
    source = local_path(results)
    predictions = list(read_results(source))
    if not predictions:
        raise DataError(f"{source} holds no results.")
    if is_unfinished(source):
        log.warning(f"The run that writes {source} has not finished, so some photos are missing.")
    folder = Path(out).expanduser() if out else source.with_name(f"{source.stem}-review")
    bases = [Path(root).expanduser()] if root else [Path(), source.parent]
    taxa = load(model).taxa if model else classes_behind(predictions[0])
    return write_page(predictions, source.name, taxa, bases, folder)


def write_page(
    predictions: Sequence[Prediction],
    title: str,
    taxa: Sequence[Taxon],
    bases: list[Path],
    folder: Path,
) -> Path:
    """Relative paths start from whichever of `bases` has the most photos."""
    photos = [(p, path) for p in predictions for path in p.photos or [p.path] if path]
    sample = [path for p, path in photos if not p.error][:: 1 + len(photos) // 50]
    found = {base: sum(os.path.isfile(base / path) for path in sample) for base in bases}  # noqa: PTH113
    base = max(found, key=found.__getitem__).absolute()
    if sample and not any(found.values()):
        raise DataError(
            f"Cannot find the photos (such as {sample[0]}). Give --root, the folder in which "
            "`speciesid predict` was run."
        )
    small = _prepare(folder)
    names = map_ahead(lambda each: thumbnail(base / each[1], each[0].box, small), photos)
    ranks = {p.name: p.rank for p in predictions}  # A CSV's candidates have none of their own.
    classes = {t.label: [t.label, t.name, t.common_name, t.rank, t.aliases] for t in taxa}
    for c in (candidate for p in predictions for candidate in p.candidates):
        classes.setdefault(c.label, [c.label, c.name, c.common_name, ranks.get(c.name, c.rank), ()])
    numbers = {label: number for number, label in enumerate(classes)}
    items = [
        _item(p, path, base / path, name, numbers)
        for name, (p, path) in zip(track(names, len(photos), "Thumbnails"), photos, strict=True)
    ]
    if lost := [item["name"] for item in items if not item["thumbnail"] and not item["error"]]:
        log.warning(f"Photos that can no longer be read ({len(lost):,}): {some(lost, 3)}.")
    data = {
        "title": printable(title),
        "store": _digest(str(folder.resolve())),
        "maker": "; ".join(dict.fromkeys(p.maker for p in predictions)),
        "classes": list(classes.values()),
        "items": items,
    }
    with atomic_file(page := folder / "index.html") as file:
        file.write(_html(data).encode())
    return page


def _prepare(folder: Path) -> Path:
    ours = (folder / NOT_PHOTOS).exists()
    if folder.exists() and not ours and (not folder.is_dir() or any(folder.iterdir())):
        raise SpeciesIdError(f"{folder} holds something else. Choose a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NOT_PHOTOS).touch()
    (folder / "thumbnails").mkdir(exist_ok=True)
    return folder / "thumbnails"


def _item(
    p: Prediction, path: str, full: Path, small: str | None, numbers: dict[str, int]
) -> dict[str, Any]:
    cell = str(as_text(str(full))).encode(errors="backslashreplace").decode()
    return {
        "ids": animal_ids(p, p.photos.index(path) if p.photos else 0),
        "name": printable(path),
        "cell": cell,
        "url": full.as_uri(),
        "group": _digest(p.path) if p.photos else "",
        "thumbnail": small,
        "answer": p.name,
        "status": p.status,
        "common": p.common_name,
        "rank": p.rank,
        "confidence": p.confidence,
        "time": p.captured_at,
        "remarks": " ".join(filter(None, (p.error, p.reason, *p.warnings))),
        "error": bool(p.error),
        "candidates": [[numbers[c.label], round(c.probability, 4)] for c in p.candidates[:9]],
    }


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:14]


def _html(data: dict[str, Any]) -> str:
    page, style, script = (
        files(__package__).joinpath(f"page.{kind}").read_text("utf-8")
        for kind in ("html", "css", "js")
    )
    return Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


_SIDE = 384


def thumbnail(photo: Path, box: Box | None, folder: Path) -> str | None:
    """The file's name in `folder`, or None if the photo cannot be read. It is made only once."""
    try:
        status = photo.stat()
    except (OSError, ValueError):
        return None
    identity = ascii([str(photo), status.st_size, status.st_mtime_ns, box])
    path = folder / f"{hashlib.sha256(identity.encode()).hexdigest()[:20]}.jpg"
    if not path.exists():
        try:
            image = load_thumbnail(photo, _SIDE, box or WHOLE)
        except ImageError:
            return None
        with atomic_file(path, durable=False) as file:
            image.save(file, "JPEG", quality=80, comment=DRAWN)
    return path.name
