"""Where to draw the lines between a name, a higher rank and unknown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from speciesid.errors import DataError, some
from speciesid.inference.evidence import Evidence
from speciesid.inference.identifier import Identifier
from speciesid.inference.ranks import Ranks, is_right
from speciesid.observations.observation import Observation
from speciesid.progress import say, track
from speciesid.store.classifier import Floats
from speciesid.store.config import Thresholds
from speciesid.taxa.names import NameIndex
from speciesid.taxa.taxon import BROAD, Taxon
from speciesid.training.dataset import Sample
from speciesid.training.folds import Labels

ENOUGH_PHOTOS = 20
# The shares of right answers that may be lost to unfamiliarity, and to doubt.
_UNFAMILIAR, _MOST_WITHHELD = 0.03, 0.1
_LEAST = Thresholds(confidence=0.5, genus=0.9, family=0.8)
_GENUS_PRECISION = 0.9
_LEAST_MARGIN = 0.03


@dataclass(frozen=True)
class Trial:
    """What a model made of photos that it had not seen."""

    scores: Floats
    familiarity: Floats
    truth: Labels

    @property
    def right(self) -> NDArray[np.bool_]:
        hits: NDArray[np.bool_] = self.scores.argmax(axis=1) == self.truth
        return hits


def fit_thresholds(taxa: Sequence[Taxon], known: Trial, strangers: Trial) -> Thresholds:
    """From held-out photos, and photos of species that were left out of training."""
    if known.right.sum() < ENOUGH_PHOTOS:
        # Whatever is less familiar than the model's classes are to one another is foreign to it.
        foreign = float(np.median(strangers.familiarity))
        if len(known.truth):
            halfway = (foreign + known.familiarity.min()) / 2
            foreign = min(_familiarity(known, strangers), halfway)
        return replace(_LEAST, familiarity=_rounded(foreign))
    # Look-alikes may be impossible to tell from a left-out species. Most still deserve a name.
    most = float(np.quantile(known.scores.max(axis=1)[known.right], _MOST_WITHHELD))
    truths = [taxa[truth] for truth in (*known.truth, *strangers.truth)]
    return _fit(taxa, known, strangers, truths, most)


def refit_thresholds(
    identifier: Identifier, samples: Sequence[Sample], unreadable: dict[Path, str]
) -> Thresholds:
    """From field photos, of the model's species and of others."""
    index = NameIndex(identifier.taxa)
    found = identifier.examiner.many([Observation(s.path) for s in samples], identifier.threshold)
    listed, others = [], []
    for (_, evidence), sample in zip(track(found, len(samples), "Fitting"), samples, strict=True):
        if not isinstance(evidence, Evidence):
            unreadable[sample.path] = str(evidence)
        elif classes := index.find(sample.label):
            truth = classes[evidence.scores[classes].argmax()]
            listed.append((evidence, truth, identifier.taxa[truth]))
        else:  # A scientific name gives the genus.
            others.append((evidence, -1, Taxon(sample.label, sample.label, rank="species")))
    if not listed or not others:
        say("The field photos could not be read, so they fit no thresholds.")
        return identifier.thresholds(None)
    known, strangers = (
        Trial(*map(np.array, zip(*((e.scores, e.familiarity, t) for e, t, _ in rows), strict=True)))
        for rows in (listed, others)
    )
    return _fit(identifier.taxa, known, strangers, [taxon for *_, taxon in listed + others], 1)


def check_field_photos(taxa: Sequence[Taxon], samples: Sequence[Sample]) -> None:
    index = NameIndex(taxa)
    others = [sample.label for sample in samples if not index.find(sample.label)]
    if min(len(others), len(samples) - len(others)) < ENOUGH_PHOTOS:
        raise DataError(
            f"Fitting thresholds needs {ENOUGH_PHOTOS} photos of the model's classes, and as many "
            f"of other species, outside any test split. There are {len(samples) - len(others)} "
            f"and {len(others)} ({some(dict.fromkeys(others)) or 'no other label'})."
        )


def _fit(
    taxa: Sequence[Taxon], known: Trial, strangers: Trial, truths: list[Taxon], most: float
) -> Thresholds:
    familiarity = _familiarity(known, strangers)
    specific = np.array([taxon.rank not in BROAD for taxon in taxa])

    def named(trial: Trial, level: float) -> float:
        able = specific[trial.scores.argmax(axis=1)] & (trial.familiarity >= familiarity)
        return float((able & (trial.scores.max(axis=1) >= level)).mean())

    # A wrong name does twice the harm of none, so the line lies where it is half as frequent.
    levels = [level / 100 for level in range(round(100 * _LEAST.confidence), 96)]
    enough = (
        x for x in levels if 2 * named(strangers, x) <= 1 - named(known, x) or x + 0.01 > most
    )
    thresholds = replace(_LEAST, familiarity=familiarity, confidence=next(enough, levels[-1]))
    ranks = Ranks(taxa)
    seen = [each for t in (known, strangers) for each in zip(t.scores, t.familiarity, strict=True)]
    for level in (_LEAST.genus, 0.95, 0.98, 0.99):
        thresholds = replace(thresholds, genus=level)
        answers = zip((ranks.decide(*each, thresholds) for each in seen), truths, strict=True)
        hits = [is_right(answer, truth) for answer, truth in answers if answer.rank == "genus"]
        if sum(hits) >= _GENUS_PRECISION * len(hits):
            break
    return thresholds


def _familiarity(known: Trial, strangers: Trial) -> float:
    """Below nearly all right answers, and a little further if the strangers leave room.

    Only a little: fine-tuning pushes its own classes further apart than it pushes other animals.
    """
    right = known.familiarity[known.right | ~known.right.any()]
    lowest, middle = np.quantile(right, [_UNFAMILIAR, 0.5])
    halfway = (lowest + np.quantile(strangers.familiarity, 0.9)) / 2
    margin = max((middle - lowest) / 2, _LEAST_MARGIN)
    return _rounded(float(np.clip(halfway, lowest - margin, lowest)))


def _rounded(familiarity: float) -> float:
    return max(-1.0, round(float(familiarity) - 5e-4, 3))
