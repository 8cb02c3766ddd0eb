"""Near-duplicates: the same picture resized, recompressed, relit, mirrored or turned."""

import numpy as np

from speciesid.images.decode import Pixels
from speciesid.store.classifier import Floats

SIZE = 32
_SIDE, _BANDS = 16, 12
_LEAST_SIMILARITY = 0.8
# A picture that resembles more others than this shows a shared scene, as from a fixed camera.
_CROWD = 6
# How far any one cell of two thumbnails may differ, out of 255: alone, and in a crowd.
_LOOSE, _STRICT = 70, 8
_BLOCK = 256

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
    patterns = _patterns(pictures)
    pairs = set()
    for start in range(0, len(pictures), _BLOCK):
        views = _mirrors_and_turns(pictures[start : start + _BLOCK])
        similarity = _patterns(views[0]) @ patterns.T
        for view in views[1:]:
            np.maximum(similarity, _patterns(view) @ patterns.T, out=similarity)
        np.fill_diagonal(similarity[:, start:], 0)
        for row, scores in enumerate(similarity):
            alike = np.flatnonzero(scores >= _LEAST_SIMILARITY)
            limit = _LOOSE if len(alike) <= _CROWD else _STRICT
            for other in alike[np.argsort(-scores[alike])[:_CROWD]].tolist():
                if _largest_difference(views[:, row], pictures[other]) <= limit:
                    pairs.add((min(start + row, other), max(start + row, other)))
    return sorted(pairs)


def _patterns(pictures: Floats) -> Floats:
    spectra = (_COSINES @ pictures.mean(axis=3) @ _COSINES.T * _WEIGHTS).reshape(len(pictures), -1)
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
