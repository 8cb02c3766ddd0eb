"""Stage 6: from scores to a class, the rank above it that is sure, or unknown."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from speciesid import __version__
from speciesid.media.box import Box
from speciesid.media.metadata import Metadata
from speciesid.models.config import Thresholds
from speciesid.models.folder import Model
from speciesid.models.vectors import Floats
from speciesid.pipeline.detect import detections_of
from speciesid.records import Answer, Candidate, Observation, Prediction, Weights, names_of, share
from speciesid.taxonomy.rollup import RollUp, likeliest_first, rounded
from speciesid.taxonomy.taxon import BROAD, DECLINED, Rank, Taxon

# A photo this clear is never given another name because a prior rules its class out.
_CLEAR = 0.8
# The clearer a photo is of a class that is out of range, the less the place may say. From the
# second probability on, that class stays the likeliest, though it is less sure.
_STRAY_PROBABILITIES, _PHOTO_ALONE = (0.6, 0.75, 0.95, 0.99), (0, 2 / 3, 2 / 3, 0.9)
_MORE_FRAMES = "The file has more frames or pages, and only the first was read."
_DETECTED = {"empty": "no animal", "person": "a person", "vehicle": "a vehicle"}


@dataclass(frozen=True, kw_only=True)
class Rules:
    rollup: RollUp
    thresholds: Thresholds
    top_k: int = 0
    names: Mapping[str, str] = field(default_factory=dict)
    """Common names in the user's language, by scientific name."""

    def answer(self, scores: Floats, ood_score: float) -> Answer:
        if ood_score < self.thresholds.familiarity:
            reason = "Unlike what the model has learnt."
            return Answer(status="unknown", reason=reason, reason_code="unfamiliar")
        taxon, confidence = self.rollup.likeliest(scores)
        if taxon.basis == DECLINED:
            reason = f"Most like the photos that it learnt as {taxon.label} ({share(confidence)})."
            return Answer(status="unknown", reason=reason, reason_code="declined")
        if confidence >= (needed := self._needed(taxon.rank)):
            answer = Answer(**self._names_of(taxon), confidence=confidence)
            reason = f"The model learnt {taxon.label} as a whole {taxon.rank}."
            broad = taxon.rank in BROAD
            return replace(answer, reason=reason, reason_code="broad_class") if broad else answer
        doubt = f"{taxon.name} has {share(confidence)}, and needs {100 * needed:g}%."
        for above, total in self.rollup.likeliest_above(scores):
            if total >= self._needed(above.rank):
                reason = f"Sure only of the {above.rank}: {doubt}"
                return Answer(
                    **self._names_of(above),
                    confidence=total,
                    reason=reason,
                    reason_code="rolled_up",
                )
        return Answer(status="unknown", reason=f"Not sure: {doubt}", reason_code="unsure")

    def _names_of(self, taxon: Taxon) -> dict[str, Any]:
        return names_of(taxon) | {"common_name": self._common_name(taxon)}

    def _common_name(self, taxon: Taxon) -> str | None:
        return self.names.get(taxon.scientific_name or "", taxon.common_name)

    def _needed(self, rank: Rank) -> float:
        """A species that the model lacks often looks just like one of another genus, so claiming a
        genus takes the most."""
        own = self.thresholds.genus if rank == "genus" else self.thresholds.family
        return max(own if rank in BROAD else 0, self.thresholds.confidence)

    def with_candidates(self, answer: Answer, scores: Floats, most: int | None = None) -> Answer:
        candidates = tuple(
            Candidate(
                label=(taxon := self.rollup.taxa[i]).label,
                name=taxon.name,
                scientific_name=taxon.scientific_name,
                common_name=self._common_name(taxon),
                current_name=taxon.current_name,
                rank=taxon.rank,
                probability=rounded(scores[i]),
            )
            for i in likeliest_first(scores, self.top_k)[:most]
        )
        return replace(answer, candidates=candidates)


def decide(
    observations: Iterable[Observation], rules: Rules, model: Model, coordinates: bool
) -> Iterator[Prediction]:
    for each in observations:
        metadata = each.metadata or Metadata()
        answer, before, warnings, out_of_range = _outcome(each, rules)
        warnings = [*each.warnings, *warnings, *[_MORE_FRAMES] * metadata.more_frames]
        # The photo's own is the more exact.
        own = None if metadata.latitude is None else (metadata.latitude, metadata.longitude)
        latitude, longitude = (coordinates and (own or each.location)) or (None, None)
        has_view = each.scores is not None and not each.members
        yield Prediction(
            **vars(answer),
            path=each.path,
            box=each.box or (Box(*(round(value, 4) for value in each.view)) if has_view else None),
            box_confidence=each.box_confidence,
            detector=each.detector,
            detector_threshold=each.detector_threshold,
            # An error record does not tell its own box's category.
            detections=detections_of(each) if each.error else each.detections or (),
            before=before,
            out_of_range=out_of_range,
            photos=tuple(member.path for member in each.members),
            warnings=tuple(warnings),
            notes=() if each.error else model.notes,
            error=each.error,
            captured_at=metadata.time,
            latitude=latitude,
            longitude=longitude,
            fingerprint=metadata.fingerprint,
            photo_id=metadata.photo_id,
            photo_ids=tuple(m.metadata.photo_id if m.metadata else None for m in each.members),
            camera=metadata.camera,
            frame_seconds=each.seconds,
            model=model.version,
            software=f"speciesid {__version__}",
        )


class _Outcome(NamedTuple):
    answer: Answer
    before: Answer | None = None
    """From the photo alone, if a prior had a say."""
    warnings: Sequence[str] = ()
    out_of_range: bool = False


def _outcome(each: Observation, rules: Rules) -> _Outcome:
    if each.error:
        return _Outcome(Answer(status="error"))
    if each.category != "animal":
        reason = f"The detector found {_DETECTED[each.category]}."
        return _Outcome(Answer(status=each.category, reason=reason, reason_code="detector"))
    assert each.scores is not None
    answer = unaided = rules.with_candidates(rules.answer(each.scores, each.ood_score), each.scores)
    warnings = [warning for weights in each.weights for warning in weights.warnings]
    best = int(each.scores.argmax())
    if each.weights:
        answer, best = _weighed(each, rules)
    if is_stray := answer.reason_code != "unfamiliar" and _is_stray(each, best):
        warnings.append(
            f"{rules.rollup.taxa[best].name} is out of range at this place. "
            "It may be a vagrant, a captive or a look-alike."
        )
    elif answer.name and not answer.reason_code and _is_stray(each, int(each.scores.argmax())):
        taxon, confidence = rules.rollup.likeliest(each.scores)
        warnings.append(
            f"The photo alone is most like {taxon.name} ({share(confidence)}), "
            "which is out of range at this place."
        )
    elif unaided.name and not unaided.reason_code and unaided.name != answer.name:
        top = each.scores.argmax()
        warnings += [
            f"The photo alone says {unaided.name}, which {w.objection}."
            for w in each.weights
            if (w.allowed is None or np.asarray(w.allowed)[top])
            and np.take(w.values, top) < np.max(w.values)
        ]
    singly = (rules.answer(m.scores, m.ood_score) for m in each.members if m.scores is not None)
    if len(names := sorted({a.name for a in singly if a.name and not a.reason_code})) > 1:
        warnings.append(f"The photos disagree ({', '.join(names)}). Are they of one animal?")
    return _Outcome(answer, unaided if each.weights else None, warnings, is_stray)


def _is_stray(each: Observation, position: int) -> bool:
    return any(w.unexpected is not None and np.take(w.unexpected, position) for w in each.weights)


def with_soft_priors(each: Observation) -> Floats:
    """The scores, weighed by the priors that rule nothing out."""
    assert each.scores is not None
    if not (soft := [w for w in each.weights if w.allowed is None]):
        return each.scores
    weighed = _times(each.scores, soft)
    unplaced = _times(each.scores, [w for w in soft if w.unexpected is None])
    if not _is_stray(each, int(unplaced.argmax())):
        return weighed
    alone = np.interp(unplaced.max(), _STRAY_PROBABILITIES, _PHOTO_ALONE)
    return weighed + np.float32(alone) * (unplaced - weighed)


def _weighed(each: Observation, rules: Rules) -> tuple[Answer, int]:
    """With the likeliest class. A soft prior may rename a photo; a strict one settles doubt."""
    soft = with_soft_priors(each)
    if not (strict := [w for w in each.weights if w.allowed is not None]):
        return rules.with_candidates(rules.answer(soft, each.ood_score), soft), int(soft.argmax())
    allowed = np.all([np.asarray(w.allowed) for w in strict], axis=0)
    scores = np.where(allowed, _times(soft, strict).clip(1e-30), 0)
    answer = rules.answer(scores, each.ood_score)
    against = [w for w in strict if not np.asarray(w.allowed)[soft.argmax()]]
    if against and answer.reason_code != "unfamiliar":
        taxon, confidence = rules.rollup.likeliest(soft)
        # Another class of the same species may be allowed.
        clear = answer.name != taxon.name and confidence >= (_CLEAR if answer.name else 0.5)
        if clear or not allowed.any():
            reason = f"Most like {taxon.name} ({share(confidence)}), which {against[0].objection}."
            answer = Answer(status="unknown", reason=reason, reason_code="excluded")
    return rules.with_candidates(answer, scores, int(allowed.sum())), int(scores.argmax())


def _times(scores: Floats, weights: Sequence[Weights]) -> Floats:
    product = scores * np.prod([np.asarray(w.values) for w in weights], axis=0)
    result: Floats = (product / max(product.sum(), 1e-300)).astype(np.float32)
    return result
