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
from speciesid.observations.megadetector import read_boxes
from speciesid.observations.sheet import read_sheet

Photos = Iterable[ImageInput] | str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Observation:
    photo: ImageInput
    box: Box | None = None
    """Where the animal is, if that is known."""
    measurements: Mapping[str, float] | None = None
    individual: str | None = None
    box_confidence: float | None = None
    empty: bool = False
    """A detector looked, and found no animal."""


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


def with_sheet(seen: Iterable[Observation], sheet: Path, names: list[str]) -> list[Observation]:
    """Add the measurements called `names`, and the individuals, that a CSV gives by photo."""
    seen = list(seen)
    rows = read_sheet(sheet, names, [path_of(each.photo) for each in seen])
    return [
        replace(each, measurements=row.measurements, individual=row.individual) if row else each
        for each, row in zip(seen, rows, strict=True)
    ]


def with_boxes(seen: Iterable[Observation], results: Path) -> list[Case]:
    """For each photo, the animals that MegaDetector found."""
    seen = list(seen)
    found = read_boxes(results, [path_of(each.photo) for each in seen])
    return [
        tuple(replace(each, box=box, box_confidence=sure) for box, sure in boxes or ())
        or (replace(each, empty=boxes is not None),)
        for each, boxes in zip(seen, found, strict=True)
    ]


def by_individual(photos: Iterable[Case]) -> list[Case]:
    """With no individuals named, all the photos are of one. Otherwise, one with none is alone."""
    photos = list(photos)
    named = any(seen.individual for seen, *_ in photos)
    groups: dict[object, list[Observation]] = defaultdict(list)
    for position, (seen, *others) in enumerate(photos):
        if others and (seen.individual or not named):
            raise DataError(
                f"There are several animals in {path_of(seen.photo)}, so it cannot be combined "
                "with other photos of one individual. Leave that photo out."
            )
        groups[(seen.individual or position) if named else None] += [seen, *others]
    return list(map(tuple, groups.values()))
