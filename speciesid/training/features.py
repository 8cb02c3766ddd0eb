"""Vectors computed from photos, once for each content."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from speciesid.errors import DataError, ImageError
from speciesid.images.decode import PIPELINE_VERSION, Pixels
from speciesid.inference.pipeline import process
from speciesid.inference.scorer import Embedder
from speciesid.progress import say, track
from speciesid.store.cache import cache_key
from speciesid.store.features import FeatureCache
from speciesid.store.folder import Floats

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
    results = process((photos[digest] for digest in missing), size, batch_size, run)
    fresh: dict[str, Floats] = {}
    for (_, result), digest in zip(track(results, len(missing), title), missing, strict=True):
        if isinstance(result, ImageError):
            failed[digest] = str(result)
            continue
        vectors[digest] = fresh[digest] = result
        if len(fresh) == _PHOTOS_A_WRITE:
            cache.write(fresh)
            fresh.clear()
    cache.write(fresh)
    return vectors


def extract_features(photos: Mapping[str, Path], embedders: Sequence[Embedder]) -> list[Floats]:
    """A matrix for each embedder, of which the first is the largest."""

    def run(pixels: Pixels) -> Floats:
        return np.hstack([embedder.features(pixels) for embedder in embedders])

    networks = [(each.blueprint.key(), each.engine.name) for each in embedders]
    first = embedders[0]
    title = f"Features from {first.blueprint.architecture.backbone.name}"
    failed: dict[str, str] = {}
    vectors = cached_vectors(
        photos, networks, first.blueprint.size, first.engine.batch_size, run, title, failed
    )
    for digest, why in failed.items():
        raise vanished(photos[digest], why)
    return np.hsplit(np.stack([vectors[digest] for digest in photos]), len(embedders))


def vanished(path: object, why: object) -> DataError:
    return DataError(f"{path} could be read a moment ago, but not now ({why}). Run again.")
