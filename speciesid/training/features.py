"""Vectors computed from photos, once for each content."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from speciesid.errors import DataError, ImageError
from speciesid.images.decode import PIPELINE_VERSION, Pixels, load_pixels
from speciesid.inference.embedder import Embedder
from speciesid.inference.engine import Seen
from speciesid.inference.pipeline import attempt, process
from speciesid.progress import say, track
from speciesid.store.cache import cache_key
from speciesid.store.classifier import Floats
from speciesid.store.features import FeatureCache

# An interrupted run keeps all but its last few photos.
_PHOTOS_A_WRITE = 128


def cached_vectors(
    photos: Mapping[str, Path],
    key: object,
    size: int,
    batch_size: int,
    run: Callable[[Pixels], Floats],
    title: str,
    failed: dict[str, str],
) -> dict[str, Floats]:
    """`run`'s flat vector for each photo's hash. Unreadable photos go in `failed` instead."""
    cache = FeatureCache(cache_key(PIPELINE_VERSION, key))
    vectors = cache.read(list(photos))
    missing = [digest for digest in photos if digest not in vectors]
    say(f"{title}: {len(vectors)} cached, {len(missing)} to compute.")
    loaders = (partial(attempt, load_pixels, photos[digest], size) for digest in missing)
    results = process(loaders, batch_size, lambda batch: run(np.stack(batch)))
    fresh: dict[str, Floats] = {}
    for result, digest in zip(track(results, len(missing), title), missing, strict=True):
        if isinstance(result, ImageError):
            failed[digest] = str(result)
            continue
        vectors[digest] = fresh[digest] = result
        if len(fresh) == _PHOTOS_A_WRITE:
            cache.write(fresh)
            fresh.clear()
    cache.write(fresh)
    return vectors


def extract_features(photos: Mapping[str, Path], embedder: Embedder) -> Seen:
    def run(pixels: Pixels) -> Floats:
        features, maps = embedder.see(pixels)
        cells = maps.reshape(len(maps), -1)
        return np.hstack([features, cells, np.full((len(maps), 1), cells.shape[1], np.float32)])

    blueprint, engine = embedder.blueprint, embedder.engine
    title = f"Features from {blueprint.architecture.backbone.name} at {blueprint.size} px"
    failed: dict[str, str] = {}
    key = blueprint.key(), engine.name
    vectors = cached_vectors(photos, key, blueprint.size, engine.batch_size, run, title, failed)
    for digest, why in failed.items():
        raise vanished(photos[digest], why)
    rows = np.stack([vectors[digest] for digest in photos])
    side = math.isqrt(int(rows[0, -1]))
    features, cells, _ = np.hsplit(rows, [-side * side - 1, -1])
    return Seen(features, cells.reshape(-1, side, side))


def vanished(path: object, why: object) -> DataError:
    return DataError(f"{path} could be read a moment ago, but not now ({why}). Run again.")
