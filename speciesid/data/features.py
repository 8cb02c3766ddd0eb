"""Vectors computed from photos, cached by the network and the photo's contents."""

import math
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from speciesid.engines import Embedded, Embedder, choose_device
from speciesid.errors import DataError, ImageError, SpeciesIdError
from speciesid.media.box import WHOLE, Box
from speciesid.media.decode import PIPELINE_VERSION, Pixels
from speciesid.models.blueprint import Blueprint
from speciesid.models.cache import cache_folder, cache_key
from speciesid.models.config import Architecture
from speciesid.models.vectors import Floats
from speciesid.pipeline.classify import Locator
from speciesid.pipeline.read import in_batches, map_pixels
from speciesid.progress import log, track
from speciesid.records import Observation

R = TypeVar("R")
T = TypeVar("T")


class FeatureCache:
    def __init__(self, network_key: str) -> None:
        self._path = cache_folder("features") / f"{network_key}.sqlite"

    def read(self, digests: list[str]) -> dict[str, Floats]:
        """The features that are cached and whole."""
        query = "SELECT vector, checksum FROM features WHERE digest = ?"
        with self._transaction() as database:
            rows = {digest: database.execute(query, (digest,)).fetchone() for digest in digests}
        return {
            digest: np.frombuffer(row[0], np.float32)
            for digest, row in rows.items()
            if row and zlib.crc32(row[0]) == row[1]
        }

    def write(self, vectors: dict[str, Floats]) -> None:
        rows = [(digest, v.tobytes(), zlib.crc32(v.tobytes())) for digest, v in vectors.items()]
        with self._transaction() as database:
            database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute(
                    "CREATE TABLE IF NOT EXISTS features "
                    "(digest TEXT PRIMARY KEY, vector BLOB, checksum INTEGER)"
                )
                yield database
        except sqlite3.Error as error:
            raise SpeciesIdError(
                f"Cannot use the feature cache ({error}). Delete {self._path}, or set "
                "SPECIESID_CACHE to a writable folder with free space."
            ) from error


# An interrupted run keeps all but its last few photos.
_PHOTOS_A_WRITE = 128


def cached_vectors(
    photos: Mapping[str, Observation],
    key: object,
    size: int,
    batch_size: int,
    run: Callable[[Pixels], Floats],
    title: str,
    failed: dict[str, str],
) -> dict[str, Floats]:
    """`run`'s flat vector for each photo's hash. Unreadable photos go in `failed` instead."""

    def compute(todo: Sequence[Observation]) -> Iterator[Floats | ImageError]:
        return map_pixels(run, todo, size, batch_size)

    return cached(photos, key, compute, title, failed)


def cached(
    items: Mapping[str, T],
    key: object,
    compute: Callable[[Sequence[T]], Iterable[Floats | ImageError]],
    title: str,
    failed: dict[str, str],
) -> dict[str, Floats]:
    """A vector for each item's hash. Only those that are not in the cache are computed."""
    cache = FeatureCache(cache_key(PIPELINE_VERSION, key))
    vectors = cache.read(list(items))
    missing = [digest for digest in items if digest not in vectors]
    log.info(f"{title}: {len(vectors)} cached, {len(missing)} to compute.")
    results = compute([items[digest] for digest in missing]) if missing else ()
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


def extract_features(photos: Mapping[str, Observation], embedder: Embedder) -> Embedded:
    def run(pixels: Pixels) -> Floats:
        features, maps = embedder.embed(pixels)
        cells = maps.reshape(len(maps), -1)
        return np.hstack([features, cells, np.full((len(maps), 1), cells.shape[1], np.float32)])

    blueprint, engine = embedder.blueprint, embedder.engine
    title = f"Features from {blueprint.architecture.backbone.name} at {blueprint.size} px"
    failed: dict[str, str] = {}
    key = blueprint.key(), engine.name
    vectors = cached_vectors(photos, key, blueprint.size, engine.batch_size, run, title, failed)
    for digest, why in failed.items():
        raise vanished(photos[digest].source, why)
    rows = np.stack([vectors[digest] for digest in photos])
    side = math.isqrt(int(rows[0, -1]))
    features, cells, _ = np.hsplit(rows, [-side * side - 1, -1])
    return Embedded(features, cells.reshape(-1, side, side))


def with_views(
    photos: Mapping[str, Observation], locator: Architecture, device: str
) -> dict[str, Observation]:
    """Each photo that has no box, cropped as a model with this locator will crop it."""

    def compute(todo: Sequence[Observation]) -> Iterator[Floats]:
        opened = Locator(locator, choose_device(device, len(todo)))
        views = in_batches(opened.views, todo, opened.embedder.engine.batch_size)
        for view, each in zip(views, todo, strict=True):
            if isinstance(view, ImageError):
                raise DataError(f"Cannot read {each.source!s}: {view}.")
            yield np.array(view, np.float32)

    whole = {key: each for key, each in photos.items() if not each.box}
    views = cached(whole, ("views", Blueprint(locator).key()), compute, "Finding subjects", {})
    result = {}
    for key, each in photos.items():
        view = Box(*views[key].tolist()) if key in views else WHOLE
        result[key if view == WHOLE else f"{key} {view}"] = replace(each, view=view)
    return result


def of_every_photo(
    run: Callable[[Pixels], Iterable[R]],
    photos: Sequence[Observation],
    size: int,
    batch: int,
    title: str,
) -> Iterator[R]:
    """`map_pixels`, for photos that the audit could read."""
    results = track(map_pixels(run, photos, size, batch), len(photos), title)
    for result, photo in zip(results, photos, strict=True):
        if isinstance(result, ImageError):
            raise vanished(photo.source, result)
        yield result


def vanished(path: object, why: object) -> DataError:
    return DataError(f"{path} could be read a moment ago, but not now ({why}). Run again.")
