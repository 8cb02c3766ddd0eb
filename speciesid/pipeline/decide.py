"""Stage 6: from scores to a class, the rank above it that is sure, or unknown."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from speciesid import __version__
from speciesid.media.box import Box
from speciesid.media.metadata import Metadata
from speciesid.models.config import Thresholds
from speciesid.models.folder import Model
from speciesid.models.head import Floats
from speciesid.pipeline.detect import detections_of
from speciesid.records import Answer, Candidate, Observation, Prediction, Weights, names_of, share
from speciesid.taxonomy.rollup import RollUp, rounded
from speciesid.taxonomy.taxon import BROAD, Rank

# A photo this clear is never given another name because a prior rules its class out.
_CLEAR = 0.8
_MORE_FRAMES = "The file has more frames or pages, and only the first was read."
_DETECTED = {"empty": "no animal", "person": "a person", "vehicle": "a vehicle"}


@dataclass(frozen=True, kw_only=True)
class Rules:
    rollup: RollUp
    thresholds: Thresholds
    top_k: int = 0

    def answer(self, scores: Floats, ood_score: float) -> Answer:
        if ood_score < self.thresholds.familiarity:
            reason = "Unlike the photos that the model learnt from."
            return Answer(status="unknown", reason=reason, reason_code="unfamiliar")
        taxon, confidence = self.rollup.likeliest(scores)
        if confidence >= (needed := self._needed(taxon.rank)):
            answer = Answer(**names_of(taxon), confidence=confidence)
            reason = f"The model learnt {taxon.label} as a whole {taxon.rank}."
            broad = taxon.rank in BROAD
            return replace(answer, reason=reason, reason_code="broad_class") if broad else answer
        doubt = f"{taxon.name} has {share(confidence)}, and needs {100 * needed:g}%."
        for above, total in self.rollup.likeliest_above(scores):
            if total >= self._needed(above.rank):
                reason = f"Sure only of the {above.rank}: {doubt}"
                return Answer(
                    **names_of(above), confidence=total, reason=reason, reason_code="rolled_up"
                )
        return Answer(status="unknown", reason=f"Not sure: {doubt}", reason_code="unsure")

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
                common_name=taxon.common_name,
                current_name=taxon.current_name,
                rank=taxon.rank,
                probability=rounded(scores[i]),
            )
            for i in np.argsort(-scores, kind="stable")[: self.top_k][:most]
        )
        return replace(answer, candidates=candidates)


def decide(
    observations: Iterable[Observation], rules: Rules, model: Model, coordinates: bool
) -> Iterator[Prediction]:
    for each in observations:
        metadata = each.metadata or Metadata()
        answer, before, warnings = _answer(each, rules)
        warnings = [*each.warnings, *warnings, *[_MORE_FRAMES] * metadata.more_frames]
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
            photos=tuple(member.path for member in each.members),
            warnings=tuple(warnings),
            notes=() if each.error else model.config.notes,
            error=each.error,
            captured_at=metadata.time,
            latitude=metadata.latitude if coordinates else None,
            longitude=metadata.longitude if coordinates else None,
            fingerprint=metadata.fingerprint,
            photo_id=metadata.photo_id,
            photo_ids=tuple(m.metadata.photo_id if m.metadata else None for m in each.members),
            model=model.version,
            software=f"speciesid {__version__}",
        )


def _answer(each: Observation, rules: Rules) -> tuple[Answer, Answer | None, list[str]]:
    """The answer, the one from the photo alone if a prior had a say, and warnings."""
    if each.error:
        return Answer(status="error"), None, []
    if each.category != "animal":
        reason = f"The detector found {_DETECTED[each.category]}."
        return Answer(status=each.category, reason=reason, reason_code="detector"), None, []
    assert each.scores is not None
    unaided = rules.with_candidates(rules.answer(each.scores, each.ood_score), each.scores)
    answer = _weighed(each, each.scores, rules) if each.weights else unaided
    warnings = [warning for weights in each.weights for warning in weights.warnings]
    if unaided.name and not unaided.reason_code and unaided.name != answer.name:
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
    return answer, unaided if each.weights else None, warnings


def _weighed(each: Observation, scores: Floats, rules: Rules) -> Answer:
    """A soft prior may rename a photo. One that rules classes out only settles doubt."""
    soft = _times(scores, [w for w in each.weights if w.allowed is None])
    if not (strict := [w for w in each.weights if w.allowed is not None]):
        return rules.with_candidates(rules.answer(soft, each.ood_score), soft)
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
    return rules.with_candidates(answer, scores, int(allowed.sum()))


def _times(scores: Floats, weights: Sequence[Weights]) -> Floats:
    product = scores * np.prod([np.asarray(w.values) for w in weights], axis=0)
    result: Floats = (product / max(product.sum(), 1e-300)).astype(np.float32)
    return result
