"""Evidence from photos, weighed with what the observer knows, as a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciesid import __version__
from speciesid.errors import ImageError, some
from speciesid.images.box import Box
from speciesid.images.capture import Capture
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
_MORE_FRAMES = "The file has more frames or pages, and only the first was read."
_DETECTED = {"empty": "no animal", "person": "a person", "vehicle": "a vehicle"}

Examined = tuple[Observation, Evidence | Capture | ImageError]
"""Where a detector found no animal, only the photo's metadata is read."""


@dataclass(frozen=True, kw_only=True)
class Answerer:
    ranks: Ranks
    measuring: Measuring
    thresholds: Thresholds
    listed: NDArray[np.bool_] | None
    beyond: float
    """The share of the species list that the model lacks."""
    notes: tuple[str, ...]
    top_k: int
    coordinates: bool
    model: str

    def case(self, examined: Sequence[Examined]) -> list[Prediction]:
        """An answer for each animal of one photo, or one for the photos of an individual.

        Photos that gave no evidence keep a record of their own.
        """
        usable = [(seen, found) for seen, found in examined if isinstance(found, Evidence)]
        if len({id(seen.photo) for seen, _ in usable}) < 2:
            return [self.one(*each) for each in examined]
        rest = [
            self.one(seen, found) for seen, found in examined if not isinstance(found, Evidence)
        ]
        return [self._together(usable), *rest]

    def one(self, seen: Observation, evidence: Evidence | Capture | ImageError) -> Prediction:
        if isinstance(evidence, ImageError):
            seen = replace(seen, faint=seen.detections)  # This record tells no category.
            return self._record(
                seen, Answer(status="error"), Capture(), seen.box, error=str(evidence)
            )
        if isinstance(evidence, Capture):
            assert seen.not_wildlife
            reason = f"The detector found {_DETECTED[seen.not_wildlife]}."
            answer = Answer(status=seen.not_wildlife, reason=reason)
            return self._record(seen, answer, evidence, seen.box, notes=self.notes)
        box = seen.box or Box(*(round(value, 4) for value in evidence.view))
        return self._predict(seen, evidence, box)

    def _together(self, photos: Sequence[tuple[Observation, Evidence]]) -> Prediction:
        paths = tuple(path_of(seen.photo) for seen, _ in photos)
        evidence = [each for _, each in photos]
        taken = [seen.measurements for seen, _ in photos if seen.measurements]
        measurements, doubts = self.measuring.agreed(taken)
        capture = min((each.capture for each in evidence), key=lambda each: each.time or "later")
        combined = replace(combine(evidence, self.thresholds.familiarity), capture=capture)
        detections = tuple(
            replace(each, photo=position)
            for position, (seen, _) in enumerate(photos)
            for each in seen.detections
        )
        first = replace(photos[0][0], box=None, box_confidence=None, faint=detections)
        result = self._predict(replace(first, measurements=measurements), combined, None)
        answers = [self.ranks.decide(e.scores, e.familiarity, self.thresholds) for e in evidence]
        names = sorted({answer.name for answer in answers if answer.name and not answer.reason})
        warnings = (*result.warnings, *doubts)
        if any(familiar := [e.familiarity >= self.thresholds.familiarity for e in evidence]):
            strange = [
                PurePath(path or "a photo").name
                for path, ok in zip(paths, familiar, strict=True)
                if not ok
            ]
            warnings += (f"Left out as unfamiliar: {some(strange)}.",) if strange else ()
        if len(names) > 1:
            warnings += (f"The photos disagree ({', '.join(names)}). Are they of one animal?",)
        ids = tuple(each.capture.photo_id for each in evidence)
        return replace(result, photos=paths, photo_ids=ids, warnings=warnings)

    def _predict(self, seen: Observation, evidence: Evidence, box: Box | None) -> Prediction:
        values = seen.measurements or {}
        answer, before = self._answer(evidence, None), None
        warnings: list[str] = []
        if values or self.listed is not None:
            weights, warnings = self.measuring.weigh(values)
            scores = (evidence.scores * weights).astype(np.float32)
            before = answer
            answer = self._answer(replace(evidence, scores=scores / scores.sum()), self.listed)
            if values and before.name and not before.reason and before.name != answer.name:
                warnings += self.measuring.conflict(weights, evidence.scores, before.name)
        return self._record(
            seen, answer, evidence.capture, box, warnings, before=before, notes=self.notes
        )

    def _record(
        self,
        seen: Observation,
        answer: Answer,
        capture: Capture,
        box: Box | None,
        warnings: Sequence[str] = (),
        **more: Any,
    ) -> Prediction:
        if self.coordinates:
            more |= {"latitude": capture.latitude, "longitude": capture.longitude}
        if seen.detector:
            more |= {"detector": seen.detector.name, "detector_threshold": seen.detector.threshold}
        return Prediction(
            **vars(answer),
            **more,
            path=path_of(seen.photo),
            box=box,
            box_confidence=seen.box_confidence,
            detections=seen.faint,
            warnings=(*warnings, *[_MORE_FRAMES] * capture.more_frames),
            captured_at=capture.time,
            fingerprint=capture.fingerprint,
            photo_id=capture.photo_id,
            model=self.model,
            software=f"speciesid {__version__}",
        )

    def _answer(self, evidence: Evidence, listed: NDArray[np.bool_] | None) -> Answer:
        scores, count = evidence.scores, self.top_k
        if listed is not None:
            # A likeness to other classes may be the sign of a listed species that the model lacks.
            weight = _OFF_LIST_WEIGHT + (1 - _OFF_LIST_WEIGHT) * self.beyond
            total = np.where(listed, scores, scores * weight).sum()
            scores = np.where(listed, (scores / total).clip(1e-30), 0)
            count = min(count, int(listed.sum()))
        answer = self.ranks.decide(scores, evidence.familiarity, self.thresholds)
        off_list = listed is not None and not listed[evidence.scores.argmax()]
        if off_list and evidence.familiarity >= self.thresholds.familiarity:
            taxon, confidence = self.ranks.likeliest(evidence.scores)
            # Another class of the same species may be on the list.
            if answer.name != taxon.name and confidence >= (_CLEAR if answer.name else 0.5):
                reason = f"Most like {taxon.name} ({share(confidence)}), which is not on the list."
                answer = Answer(status="unknown", reason=reason)
        return replace(answer, candidates=self.ranks.candidates(scores, count))
