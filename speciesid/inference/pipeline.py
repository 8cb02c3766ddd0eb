"""Decoding and inference on a pool of threads, with results in input order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import TypeVar

import numpy as np

from speciesid.errors import ImageError
from speciesid.images.decode import ImageInput, Pixels, load_pixels
from speciesid.inference.engine import cores
from speciesid.store.folder import Floats

T = TypeVar("T")
R = TypeVar("R")

# Each thread may hold a full-size photo, so their number bounds the memory.
_MOST_THREADS = 32

Loader = Callable[[], Pixels | ImageError]
Result = tuple[str | None, Floats | ImageError]


def process(
    photos: Iterable[ImageInput],
    size: int,
    batch_size: int,
    run: Callable[[Pixels], Floats],
) -> Iterator[Result]:
    """For each photo, its path and its row of `run`'s output, or why it could not be read."""
    jobs = ((path_of(photo), _loader(photo, size)) for photo in photos)
    batches = iter(lambda: list(islice(jobs, batch_size)), [])

    def work(batch: list[tuple[str | None, Loader]]) -> list[Result]:
        loaded = [(path, load()) for path, load in batch]
        good = [pixels for _, pixels in loaded if not isinstance(pixels, ImageError)]
        results = iter(run(np.stack(good)) if good else ())
        return [(path, p if isinstance(p, ImageError) else next(results)) for path, p in loaded]

    for results in map_ahead(work, batches):
        yield from results


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, on threads, reading only a few items ahead of the consumer."""
    threads = min(cores() + 1, _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            # The backlog keeps the threads busy while a slow item holds up the results.
            while pending and (pending[0].done() or len(pending) > 4 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def path_of(photo: ImageInput) -> str | None:
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else None


def try_load(photo: ImageInput, size: int) -> Pixels | ImageError:
    try:
        return load_pixels(photo, size)
    except ImageError as error:
        return error


def _loader(photo: ImageInput, size: int) -> Loader:
    if isinstance(photo, str | os.PathLike | bytes):
        return partial(try_load, photo, size)
    # The caller may reuse or close an array or image as soon as the next one is asked for.
    pixels = try_load(photo, size)
    return lambda: pixels
