"""The linear head: logistic regression on whitened features, chosen by cross-validation.

Whitening damps the directions in which photos of one class differ (pose, light, background).
It is linear, so it folds into the classifier's weights.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from speciesid.inference.pipeline import map_ahead
from speciesid.inference.prediction import probabilities
from speciesid.progress import track
from speciesid.store.config import Calibration
from speciesid.store.folder import Floats, Linear
from speciesid.training.folds import Labels

# Pairs of shrinkage (1 means no whitening) and logistic regression's C.
_SETTINGS = ((0.4, 100.0), (0.4, 5.0), (0.8, 100.0))
# The share of held-out photos that the glance may get wrong where the full look is right.
_GLANCE_LOSS = 0.002
_LEAST_THRESHOLD = 0.9


@dataclass(frozen=True)
class FittedHead:
    linear: Linear
    calibration: Calibration
    shrinkage: float
    c: float
    held_out: Floats
    """Probabilities for each photo that could be held out, from the fold that did not see it."""
    truth: Labels

    @property
    def correct(self) -> NDArray[np.bool_]:
        hits: NDArray[np.bool_] = self.held_out.argmax(axis=1) == self.truth
        return hits


class Calibrated(NamedTuple):
    loss: float
    calibration: Calibration
    offsets: Floats
    """To add to the classifier's bias."""


def fit_head(features: Floats, labels: Labels, folds: Labels) -> FittedHead:
    """`labels` run from 0 with none missing. A photo in fold -1 is never held out."""
    held = folds >= 0
    logits = np.zeros((len(_SETTINGS), len(labels), labels.max() + 1), np.float32)
    run = partial(_held_out_logits, features, labels, folds)
    numbers = np.unique(folds[held])
    # A fold a thread is faster than BLAS's own threads, and adds up in the same order anywhere.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        results = track(map_ahead(run, numbers), len(numbers), "Cross-validating")
        for result, fold in zip(results, numbers, strict=True):
            logits[:, folds == fold] = result
        counts = np.log(np.bincount(labels)).astype(np.float32)
        rarity = counts.mean() - counts
        trials = [calibrate(each[held], labels[held], rarity) for each in logits]
        best = min(range(len(trials)), key=lambda i: trials[i].loss)
        linear = _Whitener(features, labels).fit(*_SETTINGS[best])
    _, calibration, offsets = trials[best]
    return FittedHead(
        Linear(linear.weight, linear.bias + offsets),
        calibration,
        *_SETTINGS[best],
        probabilities(logits[best][held] + offsets, calibration),
        labels[held],
    )


def calibrate(logits: Floats, labels: Labels, rarity: Floats) -> Calibrated:
    """Fit a temperature, and a boost in proportion to `rarity`, to held-out logits.

    A class with many photos claims more ground than its due even when the classes are weighted.
    """
    if not len(labels):
        return Calibrated(0, Calibration(), np.zeros_like(rarity))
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
    calibration = Calibration(temperature=round(1 / sharpness, 4))
    return Calibrated(float(best.fun), calibration, rarity * (boost / sharpness))


def glance_threshold(glance: FittedHead, full: FittedHead) -> float:
    """The lowest probability at which the glance's answer can stand at almost no cost."""
    sure = glance.held_out.max(axis=1)
    lost = np.sort(sure[full.correct & ~glance.correct])[::-1]
    allowed = int(_GLANCE_LOSS * len(sure))
    needed = float(lost[allowed]) + 1e-4 if allowed < len(lost) else 0
    return round(min(1.0, max(needed, _LEAST_THRESHOLD)), 4)


def _held_out_logits(features: Floats, labels: Labels, folds: Labels, fold: int) -> Floats:
    whitener = _Whitener(features[folds != fold], labels[folds != fold])
    return np.stack([whitener.fit(*each).logits(features[folds == fold]) for each in _SETTINGS])


class _Whitener:
    def __init__(self, features: Floats, labels: Labels) -> None:
        self._labels = labels
        self._mean = features.mean(axis=0)
        centres = np.stack([features[labels == c].mean(axis=0) for c in range(labels.max() + 1)])
        within = features - centres[labels]
        variance, self._axes = np.linalg.eigh(within.T @ within)
        self._variance = variance.clip(0) / max(variance.mean(), 1e-20)
        self._rotated = (features - self._mean) @ self._axes

    def fit(self, shrinkage: float, c: float) -> Linear:
        scale = ((1 - shrinkage) * self._variance + shrinkage) ** -0.5
        # Unit length on average, so that C means the same for every backbone.
        scale /= max(np.sqrt(((self._rotated * scale) ** 2).sum(axis=1).mean()), 1e-6)
        # Balanced, because how many photos a class has says little about how common it is.
        model = LogisticRegression(C=c, class_weight="balanced")
        model.fit(self._rotated * scale, self._labels)
        weight, bias = model.coef_, model.intercept_
        if len(weight) == 1:  # For two classes, scikit-learn keeps only their difference.
            weight, bias = np.vstack([-weight, weight]) / 2, np.hstack([-bias, bias]) / 2
        weight = (weight * scale) @ self._axes.T
        return Linear(weight.astype(np.float32), (bias - weight @ self._mean).astype(np.float32))
