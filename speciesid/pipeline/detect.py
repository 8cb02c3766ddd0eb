"""Stage 2: an observation for each animal, person and vehicle that a detector finds."""

import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import get_args

from speciesid.errors import ImageError, SpeciesIdError, blaming
from speciesid.files import local_path
from speciesid.media.box import checked_box
from speciesid.plugin.contracts import Detect, Detector
from speciesid.records import Category, Detection, Observation


def detect(
    observations: Iterable[Observation], detector: Detector | None, argument: str | None
) -> Iterator[Observation]:
    """A detector's file has been read beforehand, and its detections come with the photos."""
    for each in observations:
        if detector and detector.build and each.photo and not each.box:
            try:
                with blaming("detector", detector.name):
                    found = built(detector, argument)(each.photo)
                    each = with_detections(each, found, detector.name, detector.threshold)
                    each = replace(each, may_miss=detector.may_miss)
            except ImageError as error:
                each = replace(each, error=str(error))
        yield from by_box(each)


def chosen_detector(detect: bool, detector: str | None) -> str | None:
    if detect and detector:
        raise SpeciesIdError("Give either --detect or --detector.")
    return "detr" if detect else detector


def with_file(
    observations: Iterable[Observation], detector: Detector, file: str | None
) -> list[Observation]:
    if not file:
        raise SpeciesIdError(
            f"The detector {detector.name!r} reads a file: give {detector.name}=FILE."
        )
    assert detector.read
    observations = list(observations)
    with blaming("detector", detector.name):
        read = detector.read(local_path(file), [each.path for each in observations])
        threshold = detector.threshold if read.threshold is None else read.threshold
        return [
            with_detections(
                replace(each, may_miss=detector.may_miss),
                found,
                read.detector or detector.name,
                threshold,
            )
            for each, found in zip(observations, read.detections, strict=True)
        ]


def with_detections(
    observation: Observation, found: Iterable[Detection] | None, detector: str, threshold: float
) -> Observation:
    if found is None:
        return observation
    detections = tuple(
        sorted((_checked(each, detector) for each in found), key=lambda each: -each.confidence)
    )
    return replace(
        observation, detections=detections, detector=detector, detector_threshold=threshold
    )


def by_box(whole: Observation) -> list[Observation]:
    """Its animals first. The first observation keeps the detections that are too faint."""
    if whole.detections is None or whole.error:
        return [whole]
    least = whole.detector_threshold or 0
    sure = [each for each in whole.detections if each.confidence >= least and all(each.box[2:])]
    is_missed = whole.may_miss and not any(each.category == "animal" for each in sure)
    first, *rest = [whole] * is_missed + [
        replace(whole, box=d.box, box_confidence=d.confidence, category=d.category, detections=())
        for d in sorted(sure, key=lambda each: each.category != "animal")
    ] or [replace(whole, category="empty")]
    return [replace(first, detections=tuple(d for d in whole.detections if d not in sure)), *rest]


def detections_of(each: Observation) -> tuple[Detection, ...]:
    """Its own, and those that it carries."""
    if not each.box or each.box_confidence is None or each.category == "empty":
        return each.detections or ()
    return Detection(each.category, each.box_confidence, each.box), *(each.detections or ())


def _checked(found: Detection, detector: str) -> Detection:
    if found.category not in get_args(Category) or not 0 <= found.confidence <= 1:
        raise ValueError(f"{found} needs one of {get_args(Category)}, and a confidence up to 1")
    box = checked_box(found.box, f"A box from the detector {detector!r}", flat=True)
    return Detection(found.category, float(found.confidence), box)


_building = threading.Lock()


def built(detector: Detector, argument: str | None) -> Detect:
    with _building:
        return _build_once(detector, argument)


@lru_cache(maxsize=4)
def _build_once(detector: Detector, argument: str | None) -> Detect:
    assert detector.build
    return detector.build(argument)
