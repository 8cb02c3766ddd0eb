"""Which of an event's records show one species, and what they say of it together."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from statistics import fmean
from typing import Any, NamedTuple

from speciesid.errors import some
from speciesid.records import Answer, Candidate, Prediction, share
from speciesid.taxonomy.taxon import BROAD

# A frame may show the leading species if it gives that this much.
_POSSIBLE = 0.02
# Another answer in this many frames is no slip.
_PERSISTENT = 3
# What a species needs of the joined evidence, and of the frames, by weight, that must name it.
# The surest of many frames passes a threshold that was set for one photo too easily.
_MAJORITY, _NAMING = 0.5, 1 / 3


class Visitor(NamedTuple):
    best: Prediction
    """The best frame's record, with the answer of them all."""
    records: list[Prediction]


def frame_of(p: Prediction) -> object:
    return p.path or id(p), p.frame_seconds


def visitors(records: Sequence[Prediction]) -> list[Visitor]:
    """Animals first. Empty and discarded frames count only where there is nothing else."""
    animals: list[Prediction] = []
    others: dict[object, list[Prediction]] = defaultdict(list)
    for p in records:
        if p.verdict == "discarded":
            others["discarded"].append(p)
        elif p.status in ("identified", "unknown") and p.candidates and not p.verdict:
            animals.append(p)
        else:
            others[p.name if p.status == "identified" else p.status].append(p)
    nothing = others.pop("empty", None), others.pop("discarded", None)
    found = _merged([*map(_surest, others.values()), *map(_joined, _clusters(animals))])
    found.sort(key=lambda each: (each.best.status != "identified", -len(each.records)))
    return found or [_surest(nothing[0] or nothing[1] or [])]


def _surest(records: list[Prediction]) -> Visitor:
    best = max(records, key=lambda p: (bool(p.verdict), p.confidence or p.box_confidence or 0))
    return Visitor(best, records)


def _weight(p: Prediction) -> float:
    """A frame in which little can be seen counts for little."""
    return p.candidates[0].probability ** 2 * (0.01 if p.reason_code == "unfamiliar" else 1)


def _weight_of_frames(records: Iterable[Prediction]) -> float:
    return sum({frame_of(p): _weight(p) for p in sorted(records, key=_weight)}.values())


def _evidence(records: Iterable[Prediction]) -> list[Candidate]:
    """The mean, as frames share their errors."""
    totals: Counter[str] = Counter()
    candidates, weights = {}, 1e-12
    for p in records:
        weights += (weight := _weight(p))
        for each in p.candidates:
            candidates[each.label] = each
            totals.update({each.label: weight * each.probability})
    return [
        replace(candidates[x], probability=round(n / weights, 6)) for x, n in totals.most_common()
    ]


def _chance(p: Prediction, name: str) -> float:
    return sum(each.probability for each in p.candidates if each.name == name)


def _clusters(left: list[Prediction]) -> Iterator[list[Prediction]]:
    """The leading species takes every record that could be of it, and so on with the rest."""
    while left:
        leader = _evidence(left)[0].name
        its_frames = {frame_of(p) for p in left if p.candidates[0].name == leader}
        own = [p for p in left if p.name and p.name == p.candidates[0].name != leader]
        frames = Counter(name for name, _ in {(p.name, frame_of(p)) for p in own})
        rivals = {p.name for p in own if frames[p.name] >= _PERSISTENT or frame_of(p) in its_frames}
        fits = [p.name not in rivals and _chance(p, leader) >= _POSSIBLE for p in left]
        fits = fits if any(fits) else [p is left[0] for p in left]
        yield [p for p, fit in zip(left, fits, strict=True) if fit]
        left = [p for p, fit in zip(left, fits, strict=True) if not fit]


def _joined(records: list[Prediction]) -> Visitor:
    """No event gets a name that none of its frames got."""
    if len(records) == 1:
        return Visitor(records[0], records)
    candidates = tuple(_evidence(records)[: max(len(p.candidates) for p in records)])
    leader = candidates[0].name
    total = min(1.0, sum(each.probability for each in candidates if each.name == leader))
    exact = [p for p in records if p.name == leader]
    above = Counter(p.name for p in records if p.reason_code == "rolled_up")
    is_carried = total >= _MAJORITY and _weight_of_frames(exact) >= _NAMING * _weight_of_frames(
        records
    )
    if exact and (is_carried or len(exact) == len(records)):
        best = replace(_surest(exact).best, confidence=total)
    elif above:
        agreeing = [p for p in records if p.name == above.most_common(1)[0][0]]
        confidence = round(fmean(p.confidence or 0 for p in agreeing), 6)
        best = replace(_surest(agreeing).best, confidence=confidence)
    elif (best := max(records, key=lambda p: _chance(p, leader))).name:
        reason = f"Not sure: over its frames, {leader} has {share(total)}."
        unsure: dict[str, Any] = vars(Answer(status="unknown", reason=reason, reason_code="unsure"))
        best = replace(best, **unsure)
    others = {p.name for p in records if p.name and not p.reason_code} - {best.name}
    warnings = [f"Some of its frames say {some(sorted(others))}."] if others else []
    best = replace(best, candidates=candidates, before=None, warnings=(*best.warnings, *warnings))
    return Visitor(best, records)


def _merged(found: list[Visitor]) -> list[Visitor]:
    """A vaguer answer goes into a sharper one, unless a frame shows both animals."""
    kept: list[Visitor] = []
    for each in sorted(found, key=lambda each: (_vagueness(each.best), not each.best.verdict)):
        answer = each.best.status, each.best.name
        same = (other for other in kept if (other.best.status, other.best.name) == answer)
        if host := next(chain(same, (other for other in kept if _takes(other, each))), None):
            host.records.extend(each.records)
        else:
            kept.append(each)
    return kept


def _vagueness(p: Prediction) -> int:
    return 9 if not p.name else 1 + BROAD.index(p.rank) if p.rank in BROAD else 0


def _takes(host: Visitor, guest: Visitor) -> bool:
    sharp, vague = host.best, guest.best
    frames = set(map(frame_of, guest.records))
    if sharp.status != "identified" or not frames.isdisjoint(map(frame_of, host.records)):
        return False
    own, other = ([each.name for each in p.candidates[:1]] for p in (sharp, vague))
    if vague.status == "unknown":
        return len(frames) < _PERSISTENT or own == other
    # A correction of one frame holds for those in which the model saw the same.
    if sharp.verdict == "corrected" and not vague.verdict and own == other:
        return True
    return vague.status == "identified" and vague.name in (sharp.genus, sharp.family, sharp.order)
