"""One animal in one photo, and the cases that are answered as a whole."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from speciesid.errors import DataError, SpeciesIdError
from speciesid.images.box import Box
from speciesid.images.find import PhotoFinder
from speciesid.images.formats import ImageInput
from speciesid.observations.detection import Detection, Detector
from speciesid.observations.megadetector import read_detections
from speciesid.observations.sheet import read_sheet
from speciesid.taxa.taxon import NotWildlife

Photos = Iterable[ImageInput] | str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Observation:
    photo: ImageInput
    box: Box | None = None
    """Where the animal is, if that is known."""
    measurements: Mapping[str, float] | None = None
    individual: str | None = None
    box_confidence: float | None = None
    not_wildlife: NotWildlife | None = None
    """What a detector found, if that was no animal."""
    detector: Detector | None = None
    faint: tuple[Detection, ...] = ()
    """In a photo's first observation, the detections that are too faint for one of their own."""

    @property
    def detections(self) -> tuple[Detection, ...]:
        if not self.box or self.box_confidence is None or self.not_wildlife == "empty":
            return self.faint
        return Detection(self.not_wildlife or "animal", self.box_confidence, self.box), *self.faint


Case = tuple[Observation, ...]
"""The animals in one photo, or the photos of one individual."""


def path_of(photo: ImageInput) -> str | None:
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else None


def observe(photos: Photos) -> Iterator[Observation]:
    """A folder stands for the photos below it."""
    if isinstance(photos, str | os.PathLike | bytes | Image.Image):
        photos = [photos]
    elif isinstance(photos, np.ndarray) and photos.dtype.kind in "buif" and photos.ndim != 4:
        raise SpeciesIdError(
            "An array of photos must be N x height x width x channels. For one, use predict()."
        )
    return map(Observation, _expand_folders(photos))


def _expand_folders(photos: Iterable[ImageInput]) -> Iterator[ImageInput]:
    finder = PhotoFinder()
    for photo in photos:
        if (path := path_of(photo)) and os.path.isdir(path):  # noqa: PTH112
            yield from finder.find(Path(path))
        else:
            yield photo
    finder.report_skipped()


def with_sheet(
    seen: Iterable[Observation], sheet: Path, names: list[str], combine: bool
) -> list[Observation]:
    """Add the measurements called `names`, and the individuals, that a CSV gives by photo."""
    seen = list(seen)
    rows = read_sheet(sheet, names, [path_of(each.photo) for each in seen], combine)
    return [
        replace(each, measurements=row.measurements, individual=row.individual) if row else each
        for each, row in zip(seen, rows, strict=True)
    ]


def with_boxes(seen: Iterable[Observation], results: Path) -> list[Case]:
    """For each photo, what MegaDetector found: its animals first."""
    seen = list(seen)
    detector, found = read_detections(results, [path_of(each.photo) for each in seen])
    return [
        (each,) if detections is None else _detected(replace(each, detector=detector), detections)
        for each, detections in zip(seen, found, strict=True)
    ]


def _detected(seen: Observation, detections: list[Detection]) -> Case:
    assert seen.detector
    sure = [d for d in detections if d.confidence >= seen.detector.threshold and all(d.box[2:])]
    first, *rest = [
        replace(
            seen,
            box=each.box,
            box_confidence=each.confidence,
            not_wildlife=None if each.category == "animal" else each.category,
        )
        for each in sorted(sure, key=lambda each: each.category != "animal")
    ] or [replace(seen, not_wildlife="empty")]
    return replace(first, faint=tuple(d for d in detections if d not in sure)), *rest


def by_individual(photos: Iterable[Case]) -> list[Case]:
    """With no individuals named, all the photos are of one. Otherwise, one with none is alone."""
    photos = list(photos)
    named = any(seen.individual for seen, *_ in photos)
    groups: dict[object, list[Observation]] = defaultdict(list)
    for position, (seen, *others) in enumerate(photos):
        several = sum(not each.not_wildlife for each in (seen, *others)) > 1
        if several and (seen.individual or not named):
            raise DataError(
                f"There are several animals in {path_of(seen.photo)}, so it cannot be combined "
                "with other photos of one individual. Leave that photo out."
            )
        groups[(seen.individual or position) if named else None] += [seen, *others]
    return list(map(tuple, groups.values()))
