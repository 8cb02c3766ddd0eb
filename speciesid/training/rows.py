"""Fitting a classifier to features: cosines to one learnt direction a class, after whitening."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh
from scipy.optimize import minimize
from scipy.special import log_softmax

from speciesid.store.classifier import Classifier, Floats, Spread, Whitening, unit
from speciesid.training.folds import Labels

_MOST_AXES = 128
# From 0 to 1, where 1 means no whitening.
_SHRINKAGE = 0.4
_ROW_LENGTH = 16
# How firmly a row is held to its class's mean. A row that roams fits the training photos' style.
_ANCHOR = 0.2
_STEPS = 15


def class_means(rows: Floats, labels: Labels) -> Floats:
    return np.stack([rows[labels == label].mean(axis=0) for label in range(labels.max() + 1)])


def fit_spread(features: Floats, labels: Labels) -> Spread:
    features = unit(features)
    means = class_means(features, labels)
    within = (features - means[labels]) / np.float32(np.sqrt(max(1, len(labels) - len(means))))
    width = features.shape[1]
    count = max(1, min(_MOST_AXES, width // 2))
    variances, axes = eigh(within.T @ within, subset_by_index=(width - count, width - 1))
    rest = (np.square(within).sum() - variances.sum()) / max(1, width - count)
    return Spread(unit(means), axes.T.copy(), np.append(variances, rest).clip(0).astype(np.float32))


def fit_classifier(features: Floats, labels: Labels) -> Classifier:
    """`labels` run from 0 with none missing."""
    spread = fit_spread(features, labels)
    mean = class_means(features, labels).mean(axis=0)
    variances = spread.variances
    typical = (variances[:-1].sum() + variances[-1] * (len(mean) - len(spread.axes))) / len(mean)
    shrunk = (1 - _SHRINKAGE) * variances / max(typical, 1e-20) + _SHRINKAGE
    whitening = Whitening(mean, np.sqrt(shrunk[-1] / shrunk[:-1]))
    none = np.zeros((0, len(mean)), np.float32)
    blank = Classifier(none, np.zeros(len(spread.centres), np.float32), spread, whitening)
    inputs = blank.inputs(features)
    start = class_means(inputs, labels)
    rows = fit_rows(inputs, labels, start, _ROW_LENGTH, inputs @ none.T)
    return replace(blank, weight=rows)


def fit_rows(inputs: Floats, labels: Labels, start: Floats, length: float, fixed: Floats) -> Floats:
    """Rows of one length that tell classes apart. The first classes have `fixed` logits instead."""
    start, picked = unit(start), (np.arange(len(labels)), labels)
    # Balanced, because how many photos a class has says little about how common it is.
    weights = (1 / np.bincount(labels)[labels]).astype(np.float32)

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        free = flat.reshape(start.shape).astype(np.float32)
        rows, drift = unit(free), free - start
        logs = log_softmax(np.hstack([fixed, inputs @ (length * rows).T]), axis=1)
        errors = np.exp(logs)
        errors[picked] -= 1
        slope = length * (errors[:, fixed.shape[1] :] * weights[:, None]).T @ inputs
        slope -= rows * (slope * rows).sum(axis=1, keepdims=True)
        slope /= np.linalg.norm(free, axis=1, keepdims=True).clip(1e-6)
        value = _ANCHOR * np.square(drift).sum() - weights @ logs[picked]
        return float(value), (slope + 2 * _ANCHOR * drift).ravel().astype(np.float64)

    options = {"maxiter": _STEPS, "maxcor": 5}
    best = minimize(loss, start.ravel().astype(float), jac=True, method="L-BFGS-B", options=options)
    return unit(best.x.reshape(start.shape)) * np.float32(length)
