"""Stage 5: one observation for the photos of one individual."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import PurePath

import numpy as np

from speciesid.errors import DataError, some
from speciesid.models.vectors import softmax
from speciesid.pipeline.detect import detections_of
from speciesid.records import Observation

# The chance that a photo misleads outright. It keeps one photo from silencing another.
_MISLEADING = 0.01


def aggregate(observations: Iterable[Observation], least_ood_score: float) -> Iterator[Observation]:
    """What was not classified keeps an observation of its own, as do the animals of one photo."""
    for _, together in groupby(observations, key=lambda each: each.group):
        if (first := next(together)).seconds is not None:  # A clip's frames must not pile up.
            yield first
            yield from together  # noqa: B031
            continue
        group = [first, *together]  # noqa: B031
        scored = [each for each in group if each.scores is not None]
        if len(sources := {id(each.source) for each in scored}) < 2:
            yield from group
        elif len(sources) < len(scored):
            raise several_animals(Counter(each.path for each in scored).most_common(1)[0][0])
        else:
            yield _combined(scored, least_ood_score)
            yield from (each for each in group if each.scores is None)


def several_animals(path: str | None) -> DataError:
    return DataError(
        f"There are several animals in {path or 'a photo'}, so it cannot be combined "
        "with other photos of one individual. Leave that photo out, or use --events."
    )


def _combined(members: list[Observation], least_ood_score: float) -> Observation:
    """Photos share their errors, so their evidence is averaged and does not add up."""
    used = [each for each in members if each.ood_score >= least_ood_score] or members
    scores = np.array([each.scores for each in used])
    if len(used) > 1:
        scores = softmax(np.log(scores + _MISLEADING / scores.shape[1]).mean(0, keepdims=True))
    left_out = [
        PurePath(e.path or "a photo").name for e in members if e.ood_score < least_ood_score
    ]
    warnings = (f"Left out as unfamiliar: {some(left_out)}.",) if len(used) < len(members) else ()
    earliest = min(members, key=lambda each: (each.metadata and each.metadata.time) or "later")
    return replace(
        members[0],
        members=tuple(members),
        metadata=earliest.metadata,
        warnings=(*members[0].warnings, *warnings),
        box=None,
        box_confidence=None,
        detections=tuple(
            replace(detection, photo=position)
            for position, member in enumerate(members)
            for detection in detections_of(member)
        ),
        scores=scores[0],
        ood_score=max(each.ood_score for each in used),
        # They share their measurements, and the first with a place or time speaks for all.
        weights=max((each.weights for each in (earliest, *members)), key=len),
    )
