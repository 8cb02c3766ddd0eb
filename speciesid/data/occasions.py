"""Which photos were taken together. Held out apart, they would flatter the score."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from speciesid.data.sample import Sample
from speciesid.data.splits import connected, groups_a_class, sharing_a_key
from speciesid.errors import ImageError
from speciesid.media.formats import opened
from speciesid.media.metadata import read_origin
from speciesid.media.prefetch import map_ahead
from speciesid.models.vectors import Labels
from speciesid.progress import log

_BURST_SECONDS = 120
# With no times, each class's frames from fixed cameras are cut into so many runs.
_RUNS = 3
# A way to group must say something of this share of the photos, and leave as many to hold out.
_MOST = 0.7
_LEAST_GROUPS_A_CLASS = 3

Keys = Sequence[Hashable | None]


class Grouping(NamedTuple):
    groups: Labels
    kept_together: str | None
    """In words, if more than copies and the data's own groups."""


def by_occasion(
    samples: Sequence[Sample], labels: Labels, groups: Labels, is_fixed_camera: bool
) -> Grouping:
    """The coarsest of cameras, days and bursts that leaves most classes a few groups each."""
    fallback = Grouping(groups, None)
    for words, keys in _ways(samples, is_fixed_camera):
        joined = connected(
            len(samples), sharing_a_key(enumerate(groups.tolist())) + sharing_a_key(enumerate(keys))
        )
        if np.mean([key is not None for key in keys]) < _MOST and words != "bursts":
            continue
        counts = groups_a_class(labels, joined)
        if len(set(joined)) < len(set(groups)):
            if np.mean(counts[labels] >= _LEAST_GROUPS_A_CLASS) >= _MOST:
                return Grouping(joined, words)
            if np.mean(counts[labels] >= 2) >= _MOST and not fallback.kept_together:
                fallback = Grouping(joined, words)
    return fallback


def _ways(samples: Sequence[Sample], is_fixed_camera: bool) -> Iterator[tuple[str, Keys]]:
    if odd := next((s.time for s in samples if s.time and not _time(s.time)), None):
        log.warning(f"Times such as {odd!r} do not group photos. Write them as 2026-05-13 07:00.")
    cameras, times = zip(*map_ahead(_origin, samples), strict=True)
    yield "cameras, sites or visits", cameras
    yield (
        "days",
        [time and (camera, time.date()) for camera, time in zip(cameras, times, strict=True)],
    )
    if is_fixed_camera:
        yield "runs of a fixed camera's frames", _runs(samples)
    yield "bursts", _bursts(cameras, times)


def _origin(sample: Sample) -> tuple[str | None, datetime | None]:
    camera, time = sample.camera, _time(sample.time)
    if not camera or not time:
        with suppress(ImageError), opened(sample.path) as image:
            serial, own = read_origin(image)
            camera, time = camera or serial, time or _time(own)
    return camera, time


def _time(text: str | None) -> datetime | None:
    with suppress(ValueError):
        iso = re.sub(r"^(\d{4})[:/](\d\d)[:/]", r"\1-\2-", text or "")
        return datetime.fromisoformat(iso).replace(tzinfo=None)
    return None


def _bursts(cameras: Sequence[str | None], times: Sequence[datetime | None]) -> Keys:
    keys: list[int | None] = [None] * len(times)
    timed = sorted(
        (c or "", t, i) for i, (c, t) in enumerate(zip(cameras, times, strict=True)) if t
    )
    for (camera, time, one), (other_camera, later, other) in pairwise(timed):
        if camera == other_camera and (later - time).total_seconds() <= _BURST_SECONDS:
            keys[one] = keys[other] = one if keys[one] is None else keys[one]
    return keys


def _runs(samples: Sequence[Sample]) -> Keys:
    """Cameras number their frames, so the order of the names is that of time."""
    by_label: dict[str, list[int]] = defaultdict(list)
    names = [re.sub(r"\d+", lambda m: m[0].zfill(12), str(sample.path)) for sample in samples]
    for position in sorted(range(len(samples)), key=names.__getitem__):
        by_label[samples[position].label].append(position)
    keys: list[Hashable] = [None] * len(samples)
    for label, positions in by_label.items():
        for number, position in enumerate(positions):
            keys[position] = label, number * _RUNS // len(positions)
    return keys
