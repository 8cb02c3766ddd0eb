"""Near-duplicates: the same picture resized, recompressed, relit, mirrored or turned."""

import math
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from speciesid.images.decode import Pixels
from speciesid.store.classifier import Floats

SIZE = 32
_SIDE, _BANDS = 16, 12
_LEAST_SIMILARITY = 0.8
# A picture that resembles more others than this shows a shared scene, as from a fixed camera.
_CROWD = 6
# How far any one cell of two thumbnails may differ, out of 255: alone, and in a crowd.
_LOOSE, _STRICT = 70, 8
_BLOCK = 1024
_MOST_FOR_ALL_PAIRS, _CELLS_A_VIEW = 8000, 6

_FREQUENCIES = np.arange(_BANDS, dtype=np.float32)
_COSINES = np.cos(np.pi * np.outer(_FREQUENCIES, np.arange(_SIDE) + 0.5) / _SIDE).astype(np.float32)
# Photos' spectra fall with frequency. Without this weight, all centred subjects look alike.
_WEIGHTS = np.hypot(_FREQUENCIES[:, None], _FREQUENCIES)


def thumbnails(pixels: Pixels) -> Floats:
    cells = pixels.reshape(-1, _SIDE, SIZE // _SIDE, _SIDE, SIZE // _SIDE, 3)
    means: Floats = cells.mean(axis=(2, 4), dtype=np.float32)
    return means.reshape(len(pixels), -1)


def similar_pairs(flat_thumbnails: Floats) -> list[tuple[int, int]]:
    """Pairs that share a coarse pattern, and have no spot in which they differ."""
    pictures = flat_thumbnails.reshape(-1, _SIDE, _SIDE, 3)
    pairs = set()
    for row, scores in _likeliest(pictures).items():
        limit = _LOOSE if len(scores) <= _CROWD else _STRICT
        views = _mirrors_and_turns(pictures[row][None])[:, 0]
        for other in sorted(scores, key=scores.__getitem__, reverse=True)[:_CROWD]:
            if _largest_difference(views, pictures[other]) <= limit:
                pairs.add((min(row, other), max(row, other)))
    return sorted(pairs)


def _likeliest(pictures: Floats) -> dict[int, dict[int, float]]:
    """For each picture, the similarity of those most like it: enough to tell a crowd."""
    count = len(pictures)
    grey = _mirrors_and_turns(pictures.mean(axis=3))
    views = np.concatenate([_patterns(view) for view in grey])
    found: dict[int, dict[int, float]] = defaultdict(dict)
    for cell in _cells(views, count):
        members = cell[cell < count]  # The first view is the picture as it is.
        theirs = views[members].T
        for askers in np.split(cell, range(_BLOCK, len(cell), _BLOCK)):
            similarity = views[askers] @ theirs
            for line in np.flatnonzero(similarity.max(axis=1, initial=0) >= _LEAST_SIMILARITY):
                row, scores = int(askers[line]) % count, similarity[line]
                alike = np.flatnonzero((scores >= _LEAST_SIMILARITY) & (members != row))
                for column in alike[np.argsort(-scores[alike])[: _CROWD + 1]]:
                    other = int(members[column])
                    found[row][other] = max(scores[column], found[row].get(other, 0))
    return found


def _cells(views: Floats, count: int) -> list[NDArray[np.intp]]:
    """Groups of views to compare among themselves: in a large set, those near one of a sample."""
    patterned = np.flatnonzero(np.linalg.norm(views, axis=1) >= _LEAST_SIMILARITY)
    if min(count, len(patterned)) <= _MOST_FOR_ALL_PAIRS:
        return [patterned]
    sample = np.random.default_rng(0).choice(patterned, 10 * math.isqrt(count))
    pivots = views[sample].T
    blocks = np.split(patterned, range(_BLOCK, len(patterned), _BLOCK))
    nearest = np.concatenate([_highest(views[block] @ pivots) for block in blocks]).ravel()
    ordered = patterned[np.argsort(nearest, kind="stable") // _CELLS_A_VIEW]
    return np.split(ordered, np.bincount(nearest).cumsum()[:-1])


def _highest(scores: Floats) -> NDArray[np.intp]:
    """For so few columns a row, this is several times as fast as `argpartition`."""
    columns = []
    for _ in range(_CELLS_A_VIEW):
        columns.append(scores.argmax(axis=1))
        scores[np.arange(len(scores)), columns[-1]] = -np.inf
    return np.stack(columns, axis=1)


def _patterns(grey: Floats) -> Floats:
    spectra = (_COSINES @ grey @ _COSINES.T * _WEIGHTS).reshape(len(grey), -1)
    # The floor keeps a blank frame's rounding noise from becoming a pattern.
    patterns: Floats = spectra / np.linalg.norm(spectra, axis=1, keepdims=True).clip(4 * _SIDE**2)
    return patterns


def _mirrors_and_turns(pictures: Floats) -> Floats:
    sides = pictures, pictures[:, :, ::-1]
    return np.stack([np.rot90(side, turns, axes=(1, 2)) for side in sides for turns in range(4)])


def _largest_difference(views: Floats, picture: Floats) -> float:
    """Between `picture` and its closest view, once their brightness and contrast are matched."""
    relit = (views - views.mean()) * (picture.std() / views.std()) + picture.mean()
    return float(np.abs(relit - picture).max(axis=(1, 2, 3)).min())
