"""Decoding and inference on a pool of threads, with results in input order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from speciesid.errors import ImageError
from speciesid.inference.engine import cores

T = TypeVar("T")
R = TypeVar("R")

# Each thread may hold a full-size photo, so their number bounds the memory.
_MOST_THREADS = 32


def process(
    loaders: Iterable[Callable[[], T | ImageError]],
    batch_size: int,
    run: Callable[[list[T]], Iterable[R]],
) -> Iterator[R | ImageError]:
    """For each photo, its item of `run`'s output, or why it could not be read."""
    stream = iter(loaders)

    def work(batch: list[Callable[[], T | ImageError]]) -> list[R | ImageError]:
        loaded = [load() for load in batch]
        good = [photo for photo in loaded if not isinstance(photo, ImageError)]
        results = iter(run(good) if good else ())
        return [photo if isinstance(photo, ImageError) else next(results) for photo in loaded]

    for results in map_ahead(work, iter(lambda: list(islice(stream, batch_size)), [])):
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


def attempt(load: Callable[..., T], *args: object) -> T | ImageError:
    try:
        return load(*args)
    except ImageError as error:
        return error
