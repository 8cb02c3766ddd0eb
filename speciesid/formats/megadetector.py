"""MegaDetector's batch format: read as detections, and written in version 1.6 for Timelapse."""

import json
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, TextIO

import msgspec

from speciesid.errors import DataError, SpeciesIdError
from speciesid.media.box import WHOLE, Box, checked_box
from speciesid.media.matching import match_paths
from speciesid.plugin.contracts import DetectorFile, Layout
from speciesid.records import Category, Detection, Prediction
from speciesid.taxonomy.taxon import not_wildlife

CATEGORIES: dict[str, Category] = {"1": "animal", "2": "person", "3": "vehicle"}
# MegaDetector's typical thresholds by version, for a file that states none.
_THRESHOLDS = {r"(?<![a-z])(md)?v[234](?!\d)": 0.8, "redwood": 0.3, "": 0.2}


class _Detection(msgspec.Struct):
    category: str | int
    conf: Annotated[float, msgspec.Meta(ge=0, le=1)]
    bbox: list[float]


class _Image(msgspec.Struct):
    file: str
    detections: list[_Detection] | None = None
    """None for a file that the detector failed on."""
    failure: str | None = None


class _Metadata(msgspec.Struct):
    typical_detection_threshold: float | None = None
    megadetector_version: str | None = None


class _Info(msgspec.Struct):
    detector: str | None = None
    detector_metadata: _Metadata | None = None


class _Results(msgspec.Struct):
    images: list[_Image]
    info: _Info = msgspec.field(default_factory=_Info)
    detection_categories: dict[str, str] = {}


def read_detections(path: Path, photos: Sequence[str | None]) -> DetectorFile:
    try:
        results = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Results)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, msgspec.MsgspecError) as error:
        raise DataError(f"{path} is not in MegaDetector's batch format: {error}.") from error
    names: dict[str, str] = {**CATEGORIES, **results.detection_categories}
    kinds = {number: not_wildlife(name) for number, name in names.items()}

    def detections(image: _Image) -> list[Detection] | None:
        if image.detections is None or image.failure:
            return None
        found = []
        for each in image.detections:
            if (number := str(each.category)) not in kinds:
                raise DataError(f"{path}: {image.file} has the category {number}, which it lacks.")
            if (kind := kinds[number]) != "empty":
                box = checked_box(each.bbox, f"{path}: the bbox of {image.file}", flat=True)
                found.append(Detection(kind or "animal", each.conf, box))
        return found

    matches = match_paths(path, [image.file for image in results.images], photos)
    found = [None if match is None else detections(results.images[match]) for match in matches]
    stated = results.info.detector_metadata or _Metadata()
    name = PureWindowsPath(results.info.detector or "").name
    threshold, version = stated.typical_detection_threshold, stated.megadetector_version
    if threshold is None:
        text = f"{name} {version}".lower()
        threshold = next(value for key, value in _THRESHOLDS.items() if re.search(key, text))
    return DetectorFile(detections=found, detector=name or version, threshold=threshold)


_NUMBERS: dict[str, str] = {name: number for number, name in CATEGORIES.items()} | {"other": "4"}
_UNKNOWN = "unknown"


class _Classes:
    """Timelapse merges files by these numbers, so each depends on its name alone."""

    def __init__(self) -> None:
        # Timelapse refuses a file whose first class is also a detection category.
        self.names = {"0": _UNKNOWN}
        self.descriptions = {"0": _description(Prediction(status="unknown", path=None))}

    def number(self, p: Prediction) -> str:
        if not p.name or p.name == _UNKNOWN:
            return "0"
        number = 1 + zlib.crc32(p.name.encode(errors="replace")) % 10**9
        while self.names.setdefault(str(number), p.name) != p.name:
            number += 1
        if str(number) not in self.descriptions:
            self.descriptions[str(number)] = _description(p)
        return str(number)


def write_megadetector(predictions: Iterable[Prediction], out: TextIO, layout: Layout) -> None:
    classes, failures, used = _Classes(), [], set(CATEGORIES)
    makers: dict[str, None] = {}
    info: dict[str, Any] = {"format_version": "1.6"}
    out.write('{"images": [')
    comma = ""
    for records in _by_photos(predictions):
        images: dict[str | None, list[dict[str, Any]]] = {}
        for p in records:
            if len(p.frames) > 1:
                raise SpeciesIdError(
                    "MegaDetector's format lists frames. Write it without --events."
                )
            makers[p.maker] = None
            if p.error:
                failures.append({"file": layout.relative(p.path), "failure": p.error})
            if p.detector_threshold is not None:
                metadata = {"typical_detection_threshold": p.detector_threshold}
                info |= {"detector": p.detector or "unknown", "detector_metadata": metadata}
            # Timelapse takes a photo with no detections for empty, and fails on a null list.
            elif p.error or p.verdict == "discarded":
                continue
            for photo, detections in zip(
                p.photos or [p.path], _detections(p, classes), strict=True
            ):
                images.setdefault(photo, []).extend(detections)
        for photo, detections in images.items():
            used.update(each["category"] for each in detections)
            image = {"file": layout.relative(photo), "detections": detections}
            out.write(f"{comma}\n{json.dumps(image)}")
            comma = ","
    order = sorted(classes.names, key=int)
    rest = {
        "info": info | {"classifier": "; ".join(makers), "failures": failures},
        "detection_categories": {n: name for name, n in _NUMBERS.items() if n in used},
        "classification_categories": {n: classes.names[n] for n in order},
        "classification_category_descriptions": {n: classes.descriptions[n] for n in order},
    }
    out.write(f"\n],{json.dumps(rest, indent=1).removeprefix('{')}\n")


def _by_photos(predictions: Iterable[Prediction]) -> Iterator[list[Prediction]]:
    """Records that share a photo lie together, behind any that combines several."""
    group: list[Prediction] = []
    for p in predictions:
        if group and p.path not in (group[0].photos or [group[0].path]):
            yield group
            group = []
        group.append(p)
    yield group


def _detections(p: Prediction, classes: _Classes) -> list[list[dict[str, Any]]]:
    """For each of the record's photos: its own box, and those that it only carries."""
    lists = []
    for position in range(len(p.photos) or 1):
        carried = [(d.category, d.confidence, d.box) for d in p.detections if d.photo == position]
        box, confidence = p.box, p.box_confidence
        if p.photos and carried and carried[0][1] >= (p.detector_threshold or 0):
            _, confidence, box = carried.pop(0)
        own = None if p.error else _own(p, box or WHOLE, confidence, classes)
        lists.append([*filter(None, [own]), *(_detection(*each) for each in carried)])
    return lists


def _own(
    p: Prediction, box: Box, confidence: float | None, classes: _Classes
) -> dict[str, Any] | None:
    # A detector's box outlasts the model's opinion, but not a reviewer's.
    by_detector = confidence is not None and p.verdict != "corrected"
    if p.verdict == "discarded" or (p.status == "empty" and not by_detector):
        return None
    if p.status in ("person", "vehicle") and not (by_detector and p.candidates):
        return _detection(p.status, confidence or p.confidence or 1, box)
    category = "other" if p.rank == "none" and not by_detector else "animal"
    # With no detector, nothing may hide the photo among the empty ones.
    found = _detection(category, confidence or 1, box)
    return found | {"classifications": [[classes.number(p), float(p.confidence or 1)]]}


def _detection(category: str, confidence: float, box: Box) -> dict[str, Any]:
    return {"category": _NUMBERS[category], "conf": float(confidence), "bbox": list(box)}


def _description(p: Prediction) -> str:
    """As SpeciesNet has it: an id, class, order, family, genus, epithet and common name."""
    name = p.name or _UNKNOWN
    words = (p.scientific_name or name).split() if p.rank in ("species", "subspecies") else []
    own = {rank: name if p.rank == rank else None for rank in ("order", "family", "genus")}
    ranks = [getattr(p, rank) or own[rank] for rank in own]
    ranks[-1] = ranks[-1] or "".join(words[:1])
    parts = [p.class_name, *ranks, " ".join(words[1:]), p.common_name or name]
    identifier = uuid.uuid5(uuid.NAMESPACE_OID, ascii(name))
    return ";".join([str(identifier), *((part or "").replace(";", ",").lower() for part in parts)])
