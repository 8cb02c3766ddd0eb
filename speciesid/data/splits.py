"""Dividing photos so that no group lies on both sides of a split."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

from speciesid.models.vectors import Labels

FOLDS = 5


def connected(count: int, pairs: Iterable[tuple[int, int]]) -> Labels:
    """A group for each photo, which it shares with those that it is paired with."""
    from scipy.cluster.hierarchy import DisjointSet  # SciPy imports slowly.

    sets = DisjointSet(range(count))
    for one, other in pairs:
        sets.merge(one, other)
    return np.array([sets[position] for position in range(count)])


def sharing_a_key(keyed: Iterable[tuple[int, Hashable | None]]) -> list[tuple[int, int]]:
    """Each photo that has a key, paired with the first that has the same."""
    first: dict[Hashable, int] = {}
    return [(first.setdefault(key, i), i) for i, key in keyed if key is not None]


def groups_a_class(labels: Labels, groups: Labels) -> Labels:
    return np.bincount(np.unique(np.stack([labels, groups]), axis=1)[0])


def assign_folds(labels: Labels, groups: Labels, count: int) -> Labels:
    """A fold for each photo, as even within each class as whole groups allow.

    Photos whose absence would leave a class with nothing to learn from get -1: never held out.
    """
    members: dict[int, list[int]] = defaultdict(list)
    for position in np.random.default_rng(0).permutation(len(labels)).tolist():
        members[groups[position]].append(position)
    folds = np.empty_like(labels)
    held = np.zeros((labels.max() + 1, count), int)
    sizes = np.zeros(count, int)
    for group in sorted(members.values(), key=len, reverse=True):
        fold = np.lexsort((sizes, held[labels[group]].sum(axis=0)))[0]
        folds[group] = fold
        sizes[fold] += len(group)
        np.add.at(held[:, fold], labels[group], 1)
    in_one_fold = (held > 0).sum(axis=1) == 1
    folds[np.isin(groups, groups[in_one_fold[labels]])] = -1
    return folds


def hold_out(labels: Labels, groups: Labels, share: float) -> NDArray[np.bool_]:
    """About `share` of the photos, and never more than one part in two."""
    if not share:
        return np.zeros(len(labels), bool)
    # The last fold is filled last, so a class's largest group stays to be learnt from.
    count = max(2, round(1 / share))
    held: NDArray[np.bool_] = assign_folds(labels, groups, count) == count - 1
    return held
