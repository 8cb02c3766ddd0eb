"""One labelled photo, or one labelled box in a photo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from speciesid.errors import ImageError
from speciesid.files import PathLike
from speciesid.media.box import Box, checked_box
from speciesid.media.formats import opened
from speciesid.pipeline.detect import by_box, with_file
from speciesid.plugin.registry import registry
from speciesid.progress import log
from speciesid.records import Observation
from speciesid.taxonomy.names import name_key
from speciesid.taxonomy.taxon import Taxon, not_wildlife

Split = Literal["train", "valid", "test"]

_SPLITS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "valid",
    "valid": "valid",
    "validation": "valid",
    "test": "test",
    "testing": "test",
}


def split_named(name: str) -> Split | None:
    return _SPLITS.get(name_key(name))


@dataclass(frozen=True)
class Sample:
    path: Path
    label: str
    split: Split | None
    """None where the data does not say."""
    group: str | None = None
    """Shared by photos of one individual or one burst."""
    box: Box | None = None
    camera: str | None = None
    """Or its site, or the visit on which it was taken."""
    time: str | None = None
    taxon: Taxon | None = None
    """What the data itself says of the label."""

    @property
    def observation(self) -> Observation:
        return Observation(self.path, box=self.box)


def box_from_pixels(
    values: Sequence[float], photo: Path, where: str, size: Sequence[float] | None = None
) -> Box | None:
    """From x, y, width and height. `size` is the photo's, if the data states it."""
    if not size:
        try:
            with opened(photo) as image:
                is_turned = image.getexif().get(0x0112, 1) > 4
                size = image.size[:: -1 if is_turned else 1]
        except ImageError:  # It is reported with the other unreadable photos.
            return None
    x, y, width, height = (value / size[i % 2] for i, value in enumerate(values))
    if min(width, height) == 0:
        return None
    # Published boxes often run over the edge, and one that starts outside is a mistake.
    return checked_box((x, y, min(width, 1 - x), min(height, 1 - y)), f"{where}: the box")


def with_detector_boxes(samples: list[Sample], file: PathLike | None) -> list[Sample]:
    """A sample for each of MegaDetector's boxes that fits the photo's label, where it has any."""
    if not file:
        return samples
    whole = [Observation(sample.path, str(sample.path)) for sample in samples]
    found = with_file(whole, registry().detectors.get("megadetector"), str(file))
    result: list[Sample] = []
    for sample, each in zip(samples, found, strict=True):
        kind = not_wildlife(sample.label) or "animal"
        boxes = [e.box for e in by_box(each) if e.box and e.category == kind and not sample.box]
        result += [replace(sample, box=box) for box in boxes] or [sample]
    log.info(f"{sum(bool(sample.box) for sample in result):,} boxes in {len(samples):,} photos.")
    return result
