"""Detections from a result file in MegaDetector's batch format."""

import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated

import msgspec

from speciesid.errors import DataError
from speciesid.images.box import checked_box
from speciesid.observations.detection import Category, Detection, Detector
from speciesid.observations.paths import match_paths
from speciesid.taxa.taxon import not_wildlife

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


def read_detections(
    path: Path, photos: Sequence[str | None]
) -> tuple[Detector, list[list[Detection] | None]]:
    """For each photo its detections, the surest first, or None if the detector did not see it."""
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
        for each in sorted(image.detections, key=lambda each: -each.conf):
            if (number := str(each.category)) not in kinds:
                raise DataError(f"{path}: {image.file} has the category {number}, which it lacks.")
            if (kind := kinds[number]) != "empty":
                box = checked_box(each.bbox, f"{path}: the bbox of {image.file}", flat=True)
                found.append(Detection(kind or "animal", each.conf, box))
        return found

    matches = match_paths(path, [image.file for image in results.images], photos)
    found = [None if match is None else detections(results.images[match]) for match in matches]
    return _detector(results.info), found


def _detector(info: _Info) -> Detector:
    stated, name = info.detector_metadata or _Metadata(), PureWindowsPath(info.detector or "").name
    threshold, version = stated.typical_detection_threshold, stated.megadetector_version
    if threshold is None:
        text = f"{name} {version}".lower()
        threshold = next(value for key, value in _THRESHOLDS.items() if re.search(key, text))
    return Detector(name or version, threshold)
