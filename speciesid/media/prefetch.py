"""Work on a pool of threads, with results in input order."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Each thread may hold a full-size photo, so their number bounds the memory.
_MOST_THREADS = 32


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], most_threads: int = _MOST_THREADS
) -> Iterator[R]:
    """Like `map`, on threads, reading only a few items ahead of the consumer."""
    threads = min(worker_count(), most_threads)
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


def worker_count() -> int:
    return min(cores() + 1, _MOST_THREADS)


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
