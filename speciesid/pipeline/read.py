"""Stage 1: open each photo. This also holds the one decode loop, which training shares."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

import numpy as np

from speciesid.engines import GPU_BATCH
from speciesid.errors import ImageError
from speciesid.media.box import Box
from speciesid.media.decode import Decoded, Photo, Pixels
from speciesid.media.prefetch import map_ahead, worker_count
from speciesid.records import Observation

R = TypeVar("R")

_AROUND_A_BOX = 1.1
# With small files and a card, most of the work holds Python's lock, and more threads only fight.
_LIGHT_BYTES, _THREADS_FOR_A_CARD = 150_000, 4


def read(
    observations: Iterable[Observation], size: int | None, with_metadata: bool = True
) -> Iterator[Observation]:
    """Without `size`, a JPEG is decoded only when a later stage asks for pixels."""
    for each in observations:
        try:
            photo = (
                None
                if each.error
                else Photo(each.source, size, each.box or each.view, with_metadata)
            )
        except ImageError as error:
            yield replace(each, error=str(error))
        else:
            if photo and each.seconds is not None and each.metadata:
                photo.path, photo.metadata = each.path, each.metadata
            yield replace(each, photo=photo, metadata=photo.metadata if photo else None)


def first_view(each: Observation, size: int) -> tuple[Decoded, Box]:
    """What a network sees of it, in prediction and in training: a square around any box."""
    assert each.photo
    whole = each.photo.decoded(size, each.box or each.view)
    return whole, each.box.squared(whole.aspect, _AROUND_A_BOX) if each.box else each.view


def _pixels(each: Observation, size: int) -> Pixels | ImageError:
    if not each.photo:
        return ImageError(each.error)
    whole, view = first_view(each, size)
    return whole.pixels(size, view)


def in_batches(
    work: Callable[[list[Observation]], list[R]], items: Iterable[Observation], size: int
) -> Iterator[R]:
    """Each thread takes a batch through all of `work`, so no decoded photo waits in a queue."""
    stream = iter(items)
    batches = iter(lambda: list(islice(stream, size)), [])
    if first := next(batches, None):
        is_light = size >= GPU_BATCH and all(map(_is_light, first))
        threads = _THREADS_FOR_A_CARD if is_light else worker_count()
        yield from chain.from_iterable(map_ahead(work, chain([first], batches), threads))


def _is_light(each: Observation) -> bool:
    with suppress(OSError, ValueError):
        return bool(each.path) and Path(each.path or "").stat().st_size < _LIGHT_BYTES
    return False


def map_pixels(
    run: Callable[[Pixels], Iterable[R]], observations: Iterable[Observation], size: int, batch: int
) -> Iterator[R | ImageError]:
    """For each photo, or its box, its item of what `run` makes of a batch of pixels."""

    def work(observations: list[Observation]) -> list[R | ImageError]:
        loaded = [_pixels(each, size) for each in read(observations, size, with_metadata=False)]
        good = [pixels for pixels in loaded if not isinstance(pixels, ImageError)]
        results = iter(run(np.stack(good)) if good else ())
        return [each if isinstance(each, ImageError) else next(results) for each in loaded]

    return in_batches(work, observations, batch)
