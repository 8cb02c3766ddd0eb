"""Teaching a head from names with photos, of its own classes or of new ones."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from speciesid.data.splits import FOLDS, assign_folds
from speciesid.models.head import Head
from speciesid.models.name_parts import Exemplars, Restraint
from speciesid.models.vectors import ROW_LENGTH, Floats, Labels, class_means, softmax
from speciesid.training.name_head import Labelled

# An exemplar's bonus starts this far below the likeness of its own photos, and no lower than this.
_BELOW_OWN, _LEAST_START = 0.35, 0.2
# A new class starts so many logits behind the likeliest name. Only likeness makes that up.
_HANDICAP = 3
# A photo that was learnt from is more like its exemplar than the next one will be.
_UNSEEN = 0.7
# How firmly the gains are held to 0 together, and each to the others.
_SHARED_PULL, _OWN_PULL = 0.5, 2
_SLOPE_A_CLASS = 0.05


def with_photos(head: Head, photos: Labelled, kin: Labels, untaught: float = 0) -> Head:
    """Each class of the photos gains an exemplar. `kin` has the new classes too, at its end.

    `untaught` is the share of later photos that is expected of classes with no exemplar.
    """
    classes, labels = np.unique(photos.truth, return_inverse=True)
    earlier = np.flatnonzero(head.restraint.taught if head.restraint else [])
    head = _with_new_rows(
        replace(head, restraint=None), photos.features, labels, classes >= len(head.weight)
    )
    old = head.exemplars and replace(head.exemplars, kin=kin)
    head, features = replace(head, exemplars=old), photos.features
    likeness = _likeness(old, features, labels)
    cosines = _UNSEEN * likeness.logits(features)[:, -len(classes) :] / ROW_LENGTH
    folds = assign_folds(labels, photos.groups, FOLDS)
    for out in (folds == fold for fold in np.unique(folds[folds >= 0])):
        unseen = _likeness(old, features[~out], labels[~out]).logits(features[out])
        cosines[out] = unseen[:, -len(classes) :] / ROW_LENGTH
    own = class_means(cosines[np.arange(len(labels)), labels], labels)
    starts = (own - _BELOW_OWN).clip(_LEAST_START)
    gains = _gains(head.logits(features), classes, labels, (cosines - starts).clip(0), untaught)
    new = Exemplars(likeness, classes, gains, starts, kin, np.zeros(2, np.float32))
    if old:
        joined = {
            n: np.append(getattr(old, n), getattr(new, n)) for n in ("classes", "gains", "starts")
        }
        new = replace(old, likeness=likeness, **joined)
    taught = np.isin(np.arange(len(head.weight)), np.union1d(earlier, classes))
    # The more classes are taught, the likelier it is that their look-alikes are among them.
    slope = np.array([min(1, _SLOPE_A_CLASS * taught.sum())], np.float32)
    restraint = None if untaught or taught.all() else Restraint(taught, slope)
    return replace(head, exemplars=new, restraint=restraint).rounded()


def _with_new_rows(head: Head, features: Floats, labels: Labels, is_new: NDArray[np.bool_]) -> Head:
    """A new class borrows the rows of the names that its photos are taken for."""
    if not is_new.any():
        return head
    logits = head.logits(features)
    rows = class_means(softmax(logits), labels)[is_new] @ head.weight
    added = Head(rows, np.zeros(len(rows), np.float32), clarity=head.clarity).logits(features)
    behind = class_means(logsumexp(logits, axis=1)[:, None] - added, labels)[is_new].diagonal()
    bias = np.append(head.bias, behind - _HANDICAP).astype(np.float32)
    return replace(head, weight=np.vstack([head.weight, rows]), bias=bias)


def _likeness(old: Exemplars | None, features: Floats, labels: Labels) -> Head:
    count = labels.max() + 1
    if not old:  # Around the very mean of one class, its photos would have no direction.
        return Head.fit(features, labels, centring=1 if count > 1 else 0.5)
    grown = old.likeness.with_classes(
        features, labels + len(old.classes), np.zeros(count, np.float32)
    )
    return replace(grown, bias=np.zeros_like(grown.bias))


def _gains(
    logits: Floats, classes: Labels, labels: Labels, excess: Floats, untaught: float
) -> Floats:
    """With the least log loss. An untaught photo is played by one without its own exemplar."""
    count, others = len(classes), np.delete(logits, classes, axis=1)
    rest = logsumexp(others, axis=1) if others.size else np.full(len(logits), -np.inf)
    logits, is_own = np.column_stack([logits[:, classes], rest]), np.eye(count)[labels]
    cases = [(1 - untaught, 10 * excess), (untaught, 10 * excess * (1 - is_own))]

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        shared, own = point[0], point[1:]
        value, slope = _SHARED_PULL * shared**2 + _OWN_PULL * own @ own, np.zeros(count)
        for share, each in cases:
            logs = log_softmax(logits + np.pad(each * (shared + own), ((0, 0), (0, 1))), axis=1)
            value -= share * logs[np.arange(len(labels)), labels].sum()
            slope += share * ((np.exp(logs[:, :-1]) - is_own) * each).sum(axis=0)
        return value, np.append(
            slope.sum() + 2 * _SHARED_PULL * shared, slope + 2 * _OWN_PULL * own
        )

    best = minimize(loss, np.zeros(count + 1), jac=True, method="L-BFGS-B").x
    return np.asarray(10 * (best[0] + best[1:]).clip(0), np.float32)
