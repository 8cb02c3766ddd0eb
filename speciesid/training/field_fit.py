"""Fitting a head from names to field photos, and measuring it with each set of them left out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciesid.data.splits import FOLDS, assign_folds
from speciesid.models.config import Thresholds
from speciesid.models.head import Head
from speciesid.models.vectors import Floats, softmax
from speciesid.pipeline.decide import Rules, with_soft_priors
from speciesid.records import Observation, Weights
from speciesid.taxonomy.rollup import RollUp, covers
from speciesid.training.name_head import Design, Labelled, Terms

# What the exemplars' own photos count for, beside the field photos. With more, a species that has
# an exemplar swallows its look-alikes.
_EXEMPLARS_SHARE = 0.03
# Of the species names, and of all names. A little above what is promised, since it is an estimate.
_SPECIES_RIGHT, _ALL_RIGHT = 0.935, 0.965
_LEVELS = [level / 100 for level in range(50, 100)]
_BINS = 15


@dataclass(frozen=True)
class FieldSet(Labelled):
    name: str
    place: Weights | None
    """What the ranges make of where they were taken."""


@dataclass(frozen=True)
class Tried:
    """One photo, as seen by a head that was fitted without its set and its set's species."""

    source: str
    is_placed: bool
    scores: Floats
    ood_score: float
    truth: int


def fit_to_field(
    terms: Terms, sets: Sequence[FieldSet], photos: Labelled | None
) -> tuple[Head, list[Tried]]:
    truth = np.concatenate([each.truth for each in sets for _ in _modes(each)])
    source = np.concatenate([[i] * len(s.truth) for i, s in enumerate(sets) for _ in _modes(s)])
    # A species with many photos says little more than one with few.
    shares = np.concatenate(
        [np.bincount(s.truth)[s.truth] ** -0.5 for s in sets for _ in _modes(s)]
    )
    shares /= shares.sum()
    start, extra = terms.first_guess, list[Design]()
    if photos:
        start = _design(terms, sets).fit(start, shares)
        extra = list(_cross_validated(terms, photos, names_alone := terms.head(start)))
        terms = terms.with_exemplars(photos.features, photos.truth, names_alone)
    design = Design.joined([_design(terms, sets), *extra])
    count = len(design.offsets) - len(shares)
    tried: list[Tried] = []

    def fitted(shares: NDArray[Any]) -> Head:
        more = np.full(count, _EXEMPLARS_SHARE * shares.sum() / max(1, count))
        return terms.head(design.fit(start, np.append(shares, more))).rounded()

    for number, each in enumerate(sets):
        unseen = (source != number) & ~np.isin(truth, each.truth)
        tried += _tried(fitted(shares * unseen), each)
    return fitted(shares), tried


def _modes(each: FieldSet) -> list[Weights | None]:
    return [None, each.place] if each.place else [None]


def _design(terms: Terms, sets: Sequence[FieldSet]) -> Design:
    return Design.joined(
        [
            Design.of(terms, s.features, s.truth, np.log(w.values, dtype=np.float32) if w else 0)
            for s in sets
            for w in _modes(s)
        ]
    )


def _cross_validated(terms: Terms, photos: Labelled, names_alone: Head) -> Iterator[Design]:
    folds = assign_folds(photos.truth, photos.groups, FOLDS)
    for out in (folds == fold for fold in np.unique(folds[folds >= 0])):
        others = terms.with_exemplars(photos.features[~out], photos.truth[~out], names_alone)
        # One photo a class, so that all count alike.
        truth, first = np.unique(photos.truth[out], return_index=True)
        yield Design.of(others, photos.features[out][first], truth, 0)


def _tried(head: Head, each: FieldSet) -> Iterator[Tried]:
    scores, ood_scores = softmax(head.logits(each.features)), head.ood_score(each.features)
    for place, i in product(_modes(each), range(len(scores))):
        seen = Observation(b"", scores=scores[i], weights=(place,) if place else ())
        yield Tried(each.name, bool(place), with_soft_priors(seen), ood_scores[i], each.truth[i])


def thresholds_for(rollup: RollUp, tried: Sequence[Tried], least: Thresholds) -> Thresholds:
    """The lowest at which enough names are right, both with a place and without."""
    placed = np.array([each.is_placed for each in tried])
    familiar = np.array([each.ood_score >= least.familiarity for each in tried])
    sure, right = np.zeros((2, 3, len(tried)))
    for i, each in enumerate(tried):
        answers = [rollup.likeliest(each.scores), *rollup.likeliest_above(each.scores)]
        by_rank = {taxon.rank: (taxon, share) for taxon, share in answers[1:]}
        for row, found in enumerate([answers[0], by_rank.get("genus"), by_rank.get("family")]):
            if found and familiar[i]:
                sure[row, i], right[row, i] = (
                    found[1],
                    covers(found[0].name, rollup.taxa[each.truth]),
                )

    # Each species counts once a set, or a few easy ones with many photos would set the line.
    counts = Counter((each.source, each.truth) for each in tried)
    shares = np.array([1 / counts[each.source, each.truth] for each in tried])

    def is_enough(confidence: float, above: float, needed: float) -> bool:
        reached = sure >= np.array([[confidence], [above], [above]])
        hits, named = right[reached.argmax(axis=0), np.arange(len(tried))], reached.any(axis=0)
        modes = [named & (placed == mode) for mode in (False, True)]
        return all(shares[mode] @ (hits[mode] - needed) >= 0 for mode in modes)

    for confidence in (x for x in _LEVELS if is_enough(x, np.inf, _SPECIES_RIGHT)):
        for above in (
            x for x in _LEVELS if x >= confidence and is_enough(confidence, x, _ALL_RIGHT)
        ):
            return replace(least, confidence=confidence, genus=above, family=above)
    return replace(least, confidence=_LEVELS[-1], genus=_LEVELS[-1], family=_LEVELS[-1])


def report(rules: Rules, tried: Sequence[Tried]) -> Iterator[str]:
    """For each set, and for the sets of each folder together."""
    parts: dict[tuple[bool, str], list[Tried]] = defaultdict(list)
    for each in tried:
        for name in {each.source, each.source.partition("/")[0]}:
            parts[each.is_placed, name].append(each)
    for (is_placed, name), chosen in sorted(parts.items()):
        yield f"{name}, {'with' if is_placed else 'without'} a place: {_figures(rules, chosen)}"


def _figures(rules: Rules, tried: Sequence[Tried]) -> str:
    answers = [rules.answer(each.scores, each.ood_score) for each in tried]
    truths = [rules.rollup.taxa[each.truth] for each in tried]
    right = np.array([covers(a.name, truth) for a, truth in zip(answers, truths, strict=True)])
    named = np.array([bool(answer.name) for answer in answers])
    species = named & np.array([not answer.reason_code for answer in answers])
    top = np.array([each.scores.argmax() == each.truth for each in tried])
    sure = np.array([each.scores.max() for each in tried])
    error = np.abs(np.bincount((sure * _BINS).astype(int).clip(0, _BINS - 1), sure - top)).sum()
    return (
        f"top-1 {top.mean():.1%} of {len(tried):,}. "
        f"{species.sum()} given a species, {right[species].sum()} rightly. "
        f"{named.sum()} given any name, {right.sum()} rightly. "
        f"Calibration error {error / len(tried):.3f}."
    )
