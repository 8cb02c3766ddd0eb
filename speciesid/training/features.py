"""Frozen features for photos, computed once for each content."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from speciesid.errors import ImageError
from speciesid.images.decode import PIPELINE_VERSION, Pixels
from speciesid.inference.pipeline import process
from speciesid.inference.scorer import Embedder
from speciesid.progress import say, track
from speciesid.store.cache import cache_key
from speciesid.store.features import FeatureCache
from speciesid.store.folder import Floats

# An interrupted run keeps all but its last few photos.
_PHOTOS_A_WRITE = 128


def extract_features(
    photos: Mapping[str, Path], embedders: Sequence[Embedder], unreadable: dict[Path, str]
) -> dict[str, Floats]:
    """For each readable photo's hash, one row an embedder. The first embedder is the largest."""
    networks = [(each.blueprint.key(), each.engine.name) for each in embedders]
    cache = FeatureCache(cache_key(PIPELINE_VERSION, networks))
    features = cache.read(list(photos))
    missing = [digest for digest in photos if digest not in features]
    say(f"Features of {len(photos)} photos: {len(features)} cached, {len(missing)} to compute.")

    def run(pixels: Pixels) -> Floats:
        return np.stack([embedder.features(pixels) for embedder in embedders], axis=1)

    size, batch_size = embedders[0].blueprint.size, embedders[0].engine.batch_size
    results = process((photos[digest] for digest in missing), size, batch_size, run)
    fresh: dict[str, Floats] = {}
    for (_, result), digest in zip(track(results, len(missing), "Features"), missing, strict=True):
        if isinstance(result, ImageError):
            unreadable[photos[digest]] = str(result)
            continue
        features[digest] = fresh[digest] = result
        if len(fresh) == _PHOTOS_A_WRITE:
            cache.write(fresh)
            fresh.clear()
    cache.write(fresh)
    return {d: features[d].reshape(len(embedders), -1) for d in photos if d in features}
