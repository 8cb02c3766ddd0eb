"""Near-duplicates: the same picture resized, recompressed, relit, mirrored or turned."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from speciesid.media.decode import Pixels
from speciesid.models.vectors import Floats

SIZE, DETAIL_SIZE = 32, 64
_SIDE, _BANDS = 16, 12
_LEAST_SIMILARITY = 0.8
# A picture that resembles more others than this shows a shared scene, as from a fixed camera.
_CROWD = 6
# How far any one cell of two thumbnails may differ, out of 255: alone, and in a crowd.
_LOOSE, _STRICT = 70, 8
_MOST_MISMATCH = 0.3
# The variance that compression adds to a spot: in any picture, and as a share of its own texture.
_NOISE, _NOISE_SHARE = 6, 0.15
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


class Likeness(NamedTuple):
    """Two pictures whose thumbnails share a pattern, and have no spot in which they differ much."""

    one: int
    other: int
    view: int
    """The mirror and turn of `one` that fits `other`."""
    in_crowd: bool
    is_close: bool
    """Close enough to keep in one fold, whether or not they are copies."""


def similar_pairs(flat_thumbnails: Floats) -> list[Likeness]:
    pictures = flat_thumbnails.reshape(-1, _SIDE, _SIDE, 3)
    pairs: dict[frozenset[int], Likeness] = {}
    for row, scores in _likeliest(pictures).items():
        crowd = len(scores) > _CROWD
        views = _mirrors_and_turns(pictures[row][None])[:, 0]
        for other in sorted(scores, key=scores.__getitem__, reverse=True)[:_CROWD]:
            differences = _largest_differences(views, pictures[other])
            close = bool(differences.min() <= (_STRICT if crowd else _LOOSE))
            if close or (differences.min() <= _LOOSE and frozenset((row, other)) not in pairs):
                view = int(differences.argmin())
                pairs[frozenset((row, other))] = Likeness(row, other, view, crowd, close)
    return sorted(pairs.values())


def details(pixels: Pixels) -> Floats:
    grey: Floats = pixels.mean(axis=3, dtype=np.float32)
    return grey.reshape(len(pixels), -1)


def is_copy(pair: Likeness, one: Floats, other: Floats) -> bool:
    """A copy has the same fine texture everywhere. A fixed camera's next frame has not."""
    one, other = (each.reshape(1, DETAIL_SIZE, DETAIL_SIZE) for each in (one, other))
    one, other = _mirrors_and_turns(one)[pair.view, 0], other[0]
    if _texture_mismatch(one, other, rim=2) <= _MOST_MISMATCH:
        return True
    if pair.in_crowd:
        return False
    return _texture_mismatch(_aligned(one, other), other, rim=7) <= _MOST_MISMATCH


def _texture_mismatch(one: Floats, other: Floats, rim: int) -> float:
    """In the spot where they differ most: 0 for the same texture, and 1 for unrelated ones."""
    from scipy.ndimage import gaussian_filter, uniform_filter

    a, b = (gaussian_filter(each, 0.7) - gaussian_filter(each, 3) for each in (one, other))
    energy = uniform_filter(a**2 + b**2, 7)
    mismatch = uniform_filter((a - b) ** 2, 7) / (
        energy + _NOISE + _NOISE_SHARE * np.median(energy)
    )
    return float(mismatch[rim:-rim, rim:-rim].max())


def _aligned(one: Floats, other: Floats) -> Floats:
    """`one`, shifted and scaled to undo a slight crop, by a few Lucas-Kanade steps."""
    from scipy.ndimage import gaussian_filter, map_coordinates

    grid = np.mgrid[:DETAIL_SIZE, :DETAIL_SIZE]
    reach, warp, moved = grid * 2 / (DETAIL_SIZE - 1) - 1, np.zeros((4, 1, 1)), one
    for blur in (2, 1, 1):
        a, b = gaussian_filter(moved, blur), gaussian_filter(other, blur)
        slopes = np.array(np.gradient(a))
        terms = np.stack([*slopes, *slopes * reach, a, np.ones_like(a)], axis=-1)[3:-3, 3:-3]
        fit = np.linalg.lstsq(terms.reshape(-1, 6), b[3:-3, 3:-3].ravel())[0]
        warp += fit[:4, None, None] / max(fit[4], 0.3)
        moved = map_coordinates(one, grid + warp[:2] + warp[2:] * reach, order=1, mode="nearest")
    return moved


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


def _largest_differences(views: Floats, picture: Floats) -> Floats:
    """Between `picture` and each view, once their brightness and contrast are matched."""
    relit = (views - views.mean()) * (picture.std() / views.std()) + picture.mean()
    differences: Floats = np.abs(relit - picture).max(axis=(1, 2, 3))
    return differences
