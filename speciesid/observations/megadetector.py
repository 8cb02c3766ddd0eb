"""Animals' boxes from a result file in MegaDetector's batch format."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from speciesid.errors import DataError
from speciesid.images.box import Box, checked_box
from speciesid.observations.paths import match_paths


class _Detection(msgspec.Struct):
    category: str | int
    conf: float
    bbox: list[float]


class _Image(msgspec.Struct):
    file: str
    detections: list[_Detection] | None = None
    """None for a file that the detector failed on."""


class _Detector(msgspec.Struct):
    typical_detection_threshold: float = 0.2


class _Info(msgspec.Struct):
    detector_metadata: _Detector = msgspec.field(default_factory=_Detector)


class _Results(msgspec.Struct):
    images: list[_Image]
    info: _Info = msgspec.field(default_factory=_Info)
    detection_categories: dict[str, str] = msgspec.field(default_factory=lambda: {"1": "animal"})


def read_boxes(path: Path, photos: Sequence[str | None]) -> list[list[tuple[Box, float]] | None]:
    """For each photo its animals, the surest first, or None if the detector did not see it."""
    try:
        results = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Results)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, msgspec.MsgspecError) as error:
        raise DataError(f"{path} is not in MegaDetector's batch format: {error}.") from error
    others = {"person", "vehicle", "empty"}
    animals = {k for k, name in results.detection_categories.items() if name.lower() not in others}
    least = results.info.detector_metadata.typical_detection_threshold

    def boxes(image: _Image) -> list[tuple[Box, float]] | None:
        if image.detections is None:
            return None
        return [
            (checked_box(each.bbox, f"{path}: the bbox of {image.file}"), each.conf)
            for each in sorted(image.detections, key=lambda each: -each.conf)
            if str(each.category) in animals and each.conf >= least and all(each.bbox[2:])
        ]

    matches = match_paths(path, [image.file for image in results.images], photos)
    return [None if match is None else boxes(results.images[match]) for match in matches]
