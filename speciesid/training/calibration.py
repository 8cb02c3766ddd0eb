"""Calibrating a head, and trying it on held-out photos and on open-set samples."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

from speciesid.media.prefetch import map_ahead
from speciesid.models.config import Calibration
from speciesid.models.head import Head
from speciesid.models.vectors import Floats, Labels, softmax
from speciesid.progress import track

# The share of held-out photos that the early exit may get wrong where the full pass is right.
_EARLY_EXIT_LOSS = 0.002
_LEAST_THRESHOLD = 0.9
_ROUNDS_OF_LEAVING_OUT = 5
# Once this many photos and classes have been left out, more rounds only take time.
_ENOUGH_PHOTOS, _ENOUGH_CLASSES = 1000, 100

Fit = Callable[[NDArray[np.bool_], Labels], Head]
"""A head from the marked photos, whose classes are renumbered as the given labels."""


@dataclass(frozen=True)
class Trial:
    """What a model made of photos that it had not seen."""

    scores: Floats
    ood_scores: Floats
    truth: Labels

    @property
    def right(self) -> NDArray[np.bool_]:
        hits: NDArray[np.bool_] = self.scores.argmax(axis=1) == self.truth
        return hits


class FittedHead(NamedTuple):
    head: Head
    calibration: Calibration
    held_out: Trial
    """Each photo that could be held out, as scored by the fold that did not see it."""


def fit_head(features: Floats, labels: Labels, folds: Labels) -> FittedHead:
    """`labels` run from 0 with none missing. A photo in fold -1 is never held out."""
    held = folds >= 0
    with threadpool_limits(1), ThreadPoolExecutor(1) as pool:
        whole = pool.submit(Head.fit, features, labels)
        fit = _fitter(features)
        logits, ood_scores = _try_parts(features, labels, folds, fit, "Cross-validating")
    calibration = calibrate(logits[held], labels[held], np.bincount(labels))
    bias = rarity_bias(np.bincount(labels), calibration)
    head = replace(whole.result(), bias=bias)
    scores = softmax((logits[held] + bias) / calibration.temperature)
    return FittedHead(head.rounded(), calibration, Trial(scores, ood_scores[held], labels[held]))


def leave_species_out(
    features: Floats, labels: Labels, fitted: FittedHead, fit: Fit | None = None
) -> Trial:
    """Photos, each as scored by a head that was fitted without its class."""
    order = np.random.default_rng(0).permutation(labels.max() + 1)
    parts = order[labels] % _ROUNDS_OF_LEAVING_OUT
    for last in range(_ROUNDS_OF_LEAVING_OUT):
        tried = parts <= last
        if tried.sum() >= _ENOUGH_PHOTOS and len(np.unique(labels[tried])) >= _ENOUGH_CLASSES:
            break
    parts[~tried] = -1
    fit = fit or _fitter(features)
    logits, ood_scores = _try_parts(features, labels, parts, fit, "Leaving species out")
    scores = softmax((logits[tried] + fitted.head.bias) / fitted.calibration.temperature)
    return Trial(scores, ood_scores[tried], labels[tried])


def _fitter(features: Floats) -> Fit:
    return lambda rows, labels: Head.fit(features[rows], labels)


def _try_parts(
    features: Floats, labels: Labels, parts: Labels, fit: Fit, title: str
) -> tuple[Floats, Floats]:
    """Logits and OOD scores for each part's photos, from a head fitted on the others."""
    logits = np.full((len(labels), labels.max() + 1), -np.inf, np.float32)
    ood_scores = np.zeros(len(labels), np.float32)

    def run(part: int) -> None:
        out = parts == part
        classes, renumbered = np.unique(labels[~out], return_inverse=True)
        head = fit(~out, renumbered)
        logits[np.ix_(out, classes)] = head.logits(features[out])
        ood_scores[out] = head.ood_score(features[out])

    numbers = np.unique(parts[parts >= 0])
    # A part a thread is faster than BLAS's own threads, and adds up in the same order anywhere.
    with threadpool_limits(1):
        list(track(map_ahead(run, numbers), len(numbers), title))
    return logits, ood_scores


def calibrate(logits: Floats, labels: Labels, counts: Labels) -> Calibration:
    """Fit a temperature, and a handicap for classes with high `counts`, to held-out logits.

    A class with many photos claims more ground than its due even when the classes are weighted.
    """
    if not len(labels):
        return Calibration()
    rarity = np.log(counts).mean() - np.log(counts)
    weights = 1 / np.bincount(labels)[labels]
    # Laplace's rule: no errors in n photos is evidence of (n + 1) / (n + 2), not of certainty.
    doubt = 1 / (len(labels) + 2)
    targets = np.full(logits.shape, doubt / logits.shape[1])
    targets[np.arange(len(labels)), labels] += 1 - doubt
    weights = weights[:, None] / weights.sum()

    def loss(point: NDArray[np.float64]) -> tuple[float, list[float]]:
        sharpness, boost = point
        logs = log_softmax(sharpness * logits + boost * rarity, axis=1)
        slope = weights * (np.exp(logs) - targets)
        return -(weights * targets * logs).sum(), [(slope * logits).sum(), (slope @ rarity).sum()]

    best = minimize(loss, [1, 0], jac=True, bounds=[(0.01, 100), (0, 2)])
    sharpness, boost = map(float, best.x)
    return Calibration(temperature=round(1 / sharpness, 4), rarity=round(boost / sharpness, 4))


def rarity_bias(counts: Labels, calibration: Calibration) -> Floats:
    return (-calibration.rarity * np.log(counts)).astype(np.float32)


def early_exit_threshold(early: Trial, full: Trial) -> float:
    """The lowest probability at which the early exit's answer can stand at almost no cost."""
    sure = early.scores.max(axis=1)
    lost = np.sort(sure[full.right & ~early.right])[::-1]
    allowed = int(_EARLY_EXIT_LOSS * len(sure))
    needed = float(lost[allowed]) + 1e-4 if allowed < len(lost) else 0
    return round(min(1.0, max(needed, _LEAST_THRESHOLD)), 4)
