"""Where to draw the lines between a name, a higher rank and unknown."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import starmap
from pathlib import Path

import numpy as np

from speciesid.data.sample import Sample
from speciesid.errors import DataError, some
from speciesid.models.config import Calibration, Score, Thresholds
from speciesid.models.folder import Model
from speciesid.models.head import Head
from speciesid.models.vectors import softmax
from speciesid.pipeline import Options, Pipeline
from speciesid.pipeline.decide import Rules
from speciesid.plugin.registry import registry
from speciesid.progress import log, track
from speciesid.records import Observation
from speciesid.taxonomy.rollup import RollUp, covers
from speciesid.taxonomy.taxon import BROAD, Taxon
from speciesid.training.calibration import Trial, calibrate

ENOUGH_PHOTOS = 20
# The shares of right answers that may be lost to unfamiliarity, and to doubt.
_UNFAMILIAR, _MOST_WITHHELD = 0.03, 0.1
# Where the out-of-distribution score heeds the rows, it tells look-alikes better than doubt does.
_WITHHELD_BY_ROWS = 0.1, 0.05
_MOST_DOUBTFUL = 0.2
_NAMES_RIGHT = 0.92
_LEAST = Thresholds(confidence=0.5, genus=0.9, family=0.8)
_GENUS_PRECISION = 0.9
_LEAST_MARGIN = 0.03


def fit_thresholds(taxa: Sequence[Taxon], known: Trial, open_set: Trial, head: Head) -> Thresholds:
    """From held-out photos, and photos of species that were left out of training."""
    if known.right.sum() < ENOUGH_PHOTOS:
        # Whatever is less familiar than the model's classes are to one another is foreign to it.
        foreign = float(np.median(open_set.ood_scores))
        if len(known.truth):
            halfway = (foreign + known.ood_scores.min()) / 2
            foreign = min(_least_ood_score(known, open_set), halfway)
        return replace(_LEAST, familiarity=_rounded(foreign))
    # Look-alikes may be impossible to tell from a left-out species. Most still deserve a name.
    unfamiliar, doubtful = _WITHHELD_BY_ROWS if head.row_share else (0, _MOST_WITHHELD)
    if unfamiliar:
        # Where its own classes are hard to tell apart, so are others from them. More is then
        # withheld as doubtful, which unlike unfamiliarity a measurement or a list can settle.
        doubtful = float(np.clip(1 - known.right.mean() - doubtful, doubtful, _MOST_DOUBTFUL))
    most = float(np.quantile(known.scores.max(axis=1)[known.right], doubtful))
    truths = [taxa[truth] for truth in (*known.truth, *open_set.truth)]
    return _fit(taxa, known, open_set, truths, most, unfamiliar)


def with_field_thresholds(
    model: Model, device: str, samples: Sequence[Sample], unreadable: dict[Path, str]
) -> Model:
    """Fitted on field photos, of the model's species and of others. Adds to `unreadable`."""
    if model.config.prompts:
        return _measured(Pipeline(model, device), samples, unreadable)
    model = model.changed(thresholds=_refit(Pipeline(model, device), samples, unreadable))
    if model.config.extras:
        best = Pipeline(model, device, best=True)
        model = model.changed(best_thresholds=_refit(best, samples, unreadable))
    return model.with_facts(field_images=sum(s.path not in unreadable for s in samples))


Scored = tuple[Observation, int, Taxon]


def _scored(
    pipeline: Pipeline, samples: Sequence[Sample], unreadable: dict[Path, str]
) -> tuple[list[Scored], list[Scored]]:
    """The photos of its own classes, and the others."""
    taxa = pipeline.model.config.taxa
    index = registry().languages.index(taxa, (sample.label for sample in samples))
    scored = pipeline.score([s.observation for s in samples], Options(), len(samples))
    listed, others = [], []
    for each, sample in zip(track(scored, len(samples), "Fitting"), samples, strict=True):
        if each.scores is None:
            unreadable[sample.path] = str(each.error)
        elif classes := index.find(sample.label):
            truth = classes[each.scores[classes].argmax()]
            listed.append((each, truth, taxa[truth]))
        else:  # A scientific name gives the genus.
            others.append((each, -1, Taxon(sample.label, sample.label, rank="species")))
    return listed, others


def _trial(rows: list[Scored]) -> Trial:
    return Trial(
        *map(np.array, zip(*((e.scores, e.ood_score, t) for e, t, _ in rows), strict=True))
    )


def _measured(pipeline: Pipeline, samples: Sequence[Sample], unreadable: dict[Path, str]) -> Model:
    """A model from names, calibrated, and as bold as these photos allow."""
    model, (listed, others) = pipeline.model, _scored(pipeline, samples, unreadable)
    if len(listed) < ENOUGH_PHOTOS:
        log.warning("The field photos could not be read, so the model stays unmeasured.")
        return model
    known, everything, config = _trial(listed), _trial(listed + others), model.config
    logs = np.log(everything.scores.clip(1e-30))
    own = calibrate(logs[: len(listed)], known.truth, np.ones(len(config.taxa), int)).temperature
    familiarity = min(
        config.thresholds.familiarity, float(np.quantile(known.ood_scores, _UNFAMILIAR))
    )
    sure = softmax(logs / own).max(axis=1) * (everything.ood_scores >= familiarity)
    # Laplace's rule, so that a few lucky photos prove nothing.
    levels = [level / 100 for level in range(round(100 * _LEAST.confidence), 100)]
    rates = ((everything.right[sure >= x].sum() + 1) / ((sure >= x).sum() + 2) for x in levels)
    level = next((x for x, rate in zip(levels, rates, strict=True) if rate >= _NAMES_RIGHT), 0.99)
    score = Score(method="Field photos", accuracy=float(known.right.mean()), images=len(listed))
    return model.changed(
        calibration=Calibration(temperature=round(own * config.calibration.temperature, 4)),
        thresholds=replace(config.thresholds, familiarity=_rounded(familiarity), confidence=level),
    ).with_facts(field_images=len(logs), held_out=score)


def _refit(
    pipeline: Pipeline, samples: Sequence[Sample], unreadable: dict[Path, str]
) -> Thresholds:
    listed, others = _scored(pipeline, samples, unreadable)
    if not listed or not others:
        log.warning("The field photos could not be read, so they fit no thresholds.")
        return pipeline.rules(Options()).thresholds
    truths = [taxon for *_, taxon in listed + others]
    return _fit(pipeline.model.config.taxa, _trial(listed), _trial(others), truths, 1)


def check_field_photos(
    taxa: Sequence[Taxon], samples: Sequence[Sample], needs_others: bool
) -> None:
    index = registry().languages.index(taxa, (sample.label for sample in samples))
    others = [sample.label for sample in samples if not index.find(sample.label)]
    if len(samples) - len(others) < ENOUGH_PHOTOS or (needs_others and len(others) < ENOUGH_PHOTOS):
        also = ", and as many of other species" * needs_others
        raise DataError(
            f"Fitting thresholds needs {ENOUGH_PHOTOS} photos of the model's classes{also}, "
            f"outside any test split. There are {len(samples) - len(others)} "
            f"of its classes, and {len(others)} that match none "
            f"({some(dict.fromkeys(others)) or 'no other label'})."
        )


def _fit(
    taxa: Sequence[Taxon],
    known: Trial,
    open_set: Trial,
    truths: list[Taxon],
    most: float,
    unfamiliar: float = 0,
) -> Thresholds:
    familiarity = _least_ood_score(known, open_set)
    specific = np.array([taxon.rank not in BROAD for taxon in taxa])

    def named(trial: Trial, level: float) -> float:
        able = specific[trial.scores.argmax(axis=1)] & (trial.ood_scores >= familiarity)
        return float((able & (trial.scores.max(axis=1) >= level)).mean())

    def is_enough(level: float) -> bool:
        """A wrong name does twice the harm of none, so it may be half as frequent."""
        return 2 * named(open_set, level) <= 1 - named(known, level)

    for share in np.arange(0.01, unfamiliar + 0.005, 0.01):
        if not is_enough(_LEAST.confidence):
            familiarity = max(
                familiarity, _rounded(float(np.quantile(known.ood_scores[known.right], share)))
            )
    levels = [level / 100 for level in range(round(100 * _LEAST.confidence), 96)]
    enough = (x for x in levels if is_enough(x) or x + 0.01 > most)
    thresholds = replace(_LEAST, familiarity=familiarity, confidence=next(enough, levels[-1]))
    rollup = RollUp(taxa)
    seen = [each for t in (known, open_set) for each in zip(t.scores, t.ood_scores, strict=True)]
    for level in (_LEAST.genus, 0.95, 0.98, 0.99):
        thresholds = replace(thresholds, genus=level)
        answers = zip(
            starmap(Rules(rollup=rollup, thresholds=thresholds).answer, seen), truths, strict=True
        )
        hits = [covers(answer.name, truth) for answer, truth in answers if answer.rank == "genus"]
        if sum(hits) >= _GENUS_PRECISION * len(hits):
            break
    return thresholds


def _least_ood_score(known: Trial, open_set: Trial) -> float:
    """Below nearly all right answers, and a little further if the open-set samples leave room.

    Only a little: fine-tuning pushes its own classes further apart than it pushes other animals.
    """
    right = known.ood_scores[known.right | ~known.right.any()]
    lowest, middle = np.quantile(right, [_UNFAMILIAR, 0.5])
    halfway = (lowest + np.quantile(open_set.ood_scores, 0.9)) / 2
    margin = max((middle - lowest) / 2, _LEAST_MARGIN)
    return _rounded(float(np.clip(halfway, lowest - margin, lowest)))


def _rounded(familiarity: float) -> float:
    return max(-1.0, round(float(familiarity) - 5e-4, 3))
