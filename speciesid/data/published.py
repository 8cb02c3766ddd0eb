"""Data sets in the layouts in which they are published: CUB, COCO and Camtrap DP."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import msgspec

from speciesid.data.sample import Sample, box_from_pixels, split_named
from speciesid.errors import DataError
from speciesid.files import is_url
from speciesid.media.box import checked_box
from speciesid.progress import log
from speciesid.spreadsheet import Table
from speciesid.taxonomy.taxon import Rank, Taxon

_PACKAGE = "datapackage.json"
_CUB = ("images.txt", "image_class_labels.txt", "classes.txt")


def is_published(path: Path) -> bool:
    if path.is_file():
        return path.suffix.lower() == ".json"
    return (path / _PACKAGE).is_file() or all((path / name).is_file() for name in _CUB)


def read_published(path: Path) -> list[Sample]:
    path = path / _PACKAGE if (path / _PACKAGE).is_file() else path
    kind = "CUB's layout" if path.is_dir() else "Camtrap DP" if path.name == _PACKAGE else "COCO"
    try:
        if path.is_dir():
            return list(_cub(path))
        text = path.read_text("utf-8-sig")
        return list(_camtrap_dp(path, text) if path.name == _PACKAGE else _coco(path, text))
    except OSError as error:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error
    except (KeyError, TypeError, ValueError, msgspec.MsgspecError) as error:
        why = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(f"{path} is not a data set in {kind}: {why}.") from error


def _cub(root: Path) -> Iterator[Sample]:
    def by_number(name: str) -> dict[str, str]:
        lines = (root / name).read_text("utf-8-sig").splitlines() if (root / name).exists() else []
        return dict(line.strip().split(" ", 1) for line in lines if line.strip())

    images, labels, classes, splits, boxes = map(
        by_number, (*_CUB, "train_test_split.txt", "bounding_boxes.txt")
    )
    for number, name in images.items():
        path, values = root / "images" / name, [float(x) for x in boxes.get(number, "").split()]
        box = box_from_pixels(values, path, f"{root}, image {number}") if values else None
        split = split_named({"1": "train", "0": "test"}[splits[number]]) if splits else None
        yield Sample(path, classes[labels[number]], split, box=box)


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None
    # The rest are those of COCO Camera Traps.
    location: int | str | None = None
    datetime: str | None = None
    seq_id: int | str | None = None
    corrupt: bool | None = False


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str
    bbox: list[float] | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def _coco(path: Path, text: str) -> Iterator[Sample]:
    data = msgspec.json.decode(text, type=_Coco)
    images, names = {each.id: each for each in data.images}, {c.id: c.name for c in data.categories}
    words = re.findall(r"[a-z]+", path.stem.lower()) or [path.parent.name]
    split = next(filter(None, map(split_named, [*words, path.absolute().parent.name])), None)
    files = [image.file_name.replace("\\", "/") for image in data.images[:: 1 + len(images) // 50]]
    # COCO's own annotations/instances_val2017.json is of the folder val2017.
    below = ("", "images", path.stem.rpartition("_")[2], f"images/{path.stem.rpartition('_')[2]}")
    roots = [base / name for base in (path.parent, path.parent / "..") for name in below]
    root = max(roots, key=lambda root: sum((root / name).is_file() for name in files))
    if files and not any((root / name).is_file() for name in files):
        raise DataError(f"Cannot find {files[0]} of {path}. Put that file beside its photos.")
    for each in data.annotations:
        if not (image := images[each.image_id]).corrupt:
            photo = root / image.file_name.replace("\\", "/")
            size = (image.width, image.height) if image.width and image.height else None
            where = f"{path}, {image.file_name}"
            box = box_from_pixels(each.bbox, photo, where, size) if each.bbox else None
            group, camera = (None if x is None else str(x) for x in (image.seq_id, image.location))
            yield Sample(photo, names[each.category_id], split, group, box, camera, image.datetime)


_MEDIA = ("mediaID", "deploymentID", "timestamp", "filePath", "fileName", "fileMediatype")
_BOX = ("bboxX", "bboxY", "bboxWidth", "bboxHeight")
_OBSERVATIONS: tuple[str, ...] = (
    "observationType",
    "deploymentID",
    "mediaID",
    "eventID",
    "eventStart",
    "eventEnd",
)
_OBSERVATIONS += ("scientificName", "classificationMethod", *_BOX)
_NOT_ANIMALS = {"blank": "empty", "human": "person", "vehicle": "vehicle"}


def _camtrap_dp(path: Path, text: str) -> Iterator[Sample]:
    package = msgspec.json.decode(text, type=dict[str, Any])
    files = {each["name"]: each.get("path") for each in package["resources"]}

    def rows(name: str, columns: tuple[str, ...]) -> list[dict[str, str]]:
        table = Table(path.parent / files[name], {c: c for c in columns}, columns[:2], None)
        return [row for _, row in table]

    taxa = {each["scientificName"]: _taxon(each) for each in package.get("taxonomic", ())}
    of_media, of_events = defaultdict(list), defaultdict(list)
    for seen in rows("observations", _OBSERVATIONS):
        of_media[seen.get("mediaID")].append(seen)
        of_events[None if "mediaID" in seen else seen["deploymentID"]].append(seen)
    absent = unchecked = 0
    for media in rows("media", _MEDIA):
        name = media["filePath"]
        photo = path.parent / (f"media/{media.get('fileName')}" if is_url(name) else name)
        if not media.get("fileMediatype", "image").startswith("image"):
            continue
        if is_url(name) and not photo.is_file():
            absent += 1
            continue
        time, camera = datetime.fromisoformat(media["timestamp"]), media["deploymentID"]
        levels = of_media[media["mediaID"]], [e for e in of_events[camera] if _spans(e, time)]
        checked = (
            [e for e in each if e.get("classificationMethod") != "machine"] for each in levels
        )
        by_people = next(filter(None, checked), [])
        unchecked += not by_people and any(levels)
        for seen in by_people or levels[0] or levels[1]:
            if label := _NOT_ANIMALS.get(seen["observationType"], seen.get("scientificName")):
                values = [float(seen[key]) for key in _BOX if key in seen]
                box = checked_box(values, f"{path}: the box of {photo.name}") if values else None
                group, taxon = (
                    seen.get("eventID"),
                    taxa.get(label, _taxon({"scientificName": label})),
                )
                named = None if label in _NOT_ANIMALS.values() else taxon
                yield Sample(photo, label, None, group, box, camera, media["timestamp"], named)
    if unchecked:
        log.warning(f"Photos of {path.parent} that only a machine has labelled: {unchecked:,}.")
    if absent:
        log.warning(
            f"Left out photos of {path.parent} that are only on the web: {absent:,}. "
            "To use them, download them to its folder media, each under its fileName."
        )


def _spans(event: dict[str, str], time: datetime) -> bool:
    start, end = (datetime.fromisoformat(event[key]) for key in ("eventStart", "eventEnd"))
    return start <= time <= end


def _taxon(entry: dict[str, Any]) -> Taxon:
    name, rank = entry["scientificName"], entry.get("taxonRank", "")
    common = entry.get("vernacularNames", {}).get("eng")
    return Taxon(name, name, common, rank if rank in get_args(Rank) else "unranked")
