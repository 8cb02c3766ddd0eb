"""Evidence from photos, weighed with what the observer knows, as a prediction."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
from numpy.typing import NDArray

from speciesid.errors import ImageError
from speciesid.images.box import Box
from speciesid.inference.evidence import Evidence, combine
from speciesid.inference.measuring import Measuring
from speciesid.inference.prediction import Answer, Prediction
from speciesid.inference.ranks import Ranks, share
from speciesid.observations.observation import Observation, path_of
from speciesid.store.config import Thresholds

# A class off the list keeps this much of its weight: lists have gaps, and vagrants turn up.
_OFF_LIST_WEIGHT = 0.1
# A photo this clear is never given another name because of the list.
_CLEAR = 0.8

Examined = tuple[Observation, Evidence | ImageError | None]
"""No evidence is gathered from a photo that a detector found empty."""


@dataclass(frozen=True, kw_only=True)
class Answerer:
    ranks: Ranks
    measuring: Measuring
    thresholds: Thresholds
    listed: NDArray[np.bool_] | None
    notes: tuple[str, ...]
    top_k: int

    def one(self, seen: Observation, evidence: Evidence | ImageError | None) -> Prediction:
        path = path_of(seen.photo)
        if isinstance(evidence, ImageError):
            return Prediction(path=path, status="error", box=seen.box, error=str(evidence))
        if evidence is None:
            reason = "The detector found no animal."
            return Prediction(path=path, status="unknown", reason=reason, notes=self.notes)
        box = seen.box or Box(*(round(value, 4) for value in evidence.view))
        return self._predict(path, evidence, seen.measurements, box)

    def by_individual(self, examined: Iterable[Examined]) -> Iterator[Prediction]:
        """With no individuals named, all the photos are of one. Otherwise, one that has no
        individual stands alone. So does one that gave no evidence."""
        examined = list(examined)
        named = any(seen.individual for seen, _ in examined)
        groups: dict[object, list[Examined]] = defaultdict(list)
        for position, (seen, evidence) in enumerate(examined):
            joins = isinstance(evidence, Evidence) and (seen.individual or not named)
            groups[seen.individual if joins else position].append((seen, evidence))
        for group in groups.values():
            usable = [(seen, found) for seen, found in group if isinstance(found, Evidence)]
            yield self._together(usable) if len(usable) > 1 else self.one(*group[0])

    def _together(self, photos: Sequence[tuple[Observation, Evidence]]) -> Prediction:
        paths = tuple(path_of(seen.photo) for seen, _ in photos)
        evidence = [each for _, each in photos]
        measurements = {
            name: median(seen.measurements[name] for seen, _ in photos if name in seen.measurements)
            for name in dict.fromkeys(name for seen, _ in photos for name in seen.measurements)
        }
        combined = combine(evidence, self.thresholds.familiarity)
        result = self._predict(paths[0], combined, measurements, None)
        answers = [self.ranks.decide(e.scores, e.familiarity, self.thresholds) for e in evidence]
        names = sorted({answer.name for answer in answers if answer.name and not answer.reason})
        warnings = result.warnings
        if len(names) > 1:
            warnings += (f"The photos disagree ({', '.join(names)}). Are they of one animal?",)
        return replace(result, photos=paths, warnings=warnings)

    def _predict(
        self, path: str | None, evidence: Evidence, values: Mapping[str, float], box: Box | None
    ) -> Prediction:
        answer, before = self._answer(evidence, None), None
        warnings: list[str] = []
        if values or self.listed is not None:
            weights, warnings = self.measuring.weigh(values)
            scores = (evidence.scores * weights).astype(np.float32)
            before = answer
            answer = self._answer(replace(evidence, scores=scores / scores.sum()), self.listed)
        return Prediction(
            **vars(answer),
            path=path,
            box=box,
            before=before,
            warnings=tuple(warnings),
            notes=self.notes,
        )

    def _answer(self, evidence: Evidence, listed: NDArray[np.bool_] | None) -> Answer:
        scores, count = evidence.scores, self.top_k
        if listed is not None:
            total = np.where(listed, scores, scores * _OFF_LIST_WEIGHT).sum()
            scores = np.where(listed, (scores / total).clip(1e-30), 0)
            count = min(count, int(listed.sum()))
        answer = self.ranks.decide(scores, evidence.familiarity, self.thresholds)
        off_list = listed is not None and not listed[evidence.scores.argmax()]
        if off_list and evidence.familiarity >= self.thresholds.familiarity:
            taxon, confidence = self.ranks.likeliest(evidence.scores)
            # Another class of the same species may be on the list.
            if answer.name != taxon.name and (confidence >= _CLEAR or not answer.name):
                reason = f"Most like {taxon.name} ({share(confidence)}), which is not on the list."
                answer = Answer(status="unknown", reason=reason)
        return replace(answer, candidates=self.ranks.candidates(scores, count))
