"""Gathers evidence from photos, on the device that suits the job."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, tee
from typing import TypeVar

import numpy as np

from speciesid.errors import DataError, ImageError
from speciesid.images.capture import Capture
from speciesid.images.decode import load_capture, load_image, load_pixels
from speciesid.images.formats import ImageInput
from speciesid.inference import engine
from speciesid.inference.answerer import Answerer, Examined
from speciesid.inference.evidence import Evidence
from speciesid.inference.pipeline import attempt, process
from speciesid.inference.prediction import Prediction
from speciesid.inference.scorer import Scorer, sight
from speciesid.observations.observation import Case, Observation, path_of
from speciesid.store.classifier import Floats
from speciesid.store.folder import Model

T = TypeVar("T")


@dataclass(frozen=True)
class Setup:
    model: Model
    device: str
    best: bool
    crop: bool


class Examiner:
    def __init__(self, setup: Setup) -> None:
        engine.check_device(setup.device)
        self.setup = setup
        self._size = setup.model.config.architecture.preprocessing.size
        self._scorers: dict[str, Scorer] = {}
        self._opening = threading.Lock()

    def answer(
        self, cases: Iterable[Case], answerer: Answerer, count: int
    ) -> Iterator[list[Prediction]]:
        """The records of each case, lazily and in order. `count` is as for `many`."""
        threshold = answerer.thresholds.confidence
        if isinstance(cases, Sequence) and len(cases) == 1 and len(cases[0]) == 1:
            yield [answerer.one(cases[0][0], self.one(cases[0][0], threshold))]
            return
        ahead, behind = tee(cases)
        examined = self.many(chain.from_iterable(ahead), threshold, count)
        for case in behind:
            yield answerer.case(list(islice(examined, len(case))))

    def one(self, seen: Observation, threshold: float) -> Evidence | Capture | ImageError:
        if seen.not_wildlife:
            return attempt(load_capture, seen.photo)
        load = partial(attempt, sight, seen.photo, seen.box, self._size)
        if self._scorers:
            sighting = load()
        else:  # The first photo is decoded while the network loads.
            with ThreadPoolExecutor(1) as pool:
                decoding = pool.submit(load)
                self._scorer(1).prepare_first_look()
            sighting = decoding.result()
        if isinstance(sighting, ImageError):
            return sighting
        return self._scorer(1).examine([sighting], threshold, alone=True)[0]

    def many(
        self, observations: Iterable[Observation], threshold: float, count: int = 0
    ) -> Iterator[Examined]:
        """`count` is how many there are, if that is known."""
        count = len(observations) if isinstance(observations, Sized) else count
        stream = iter(observations)
        if count < engine.LARGE_JOB:
            # A stream or a folder shows that it is a large job only by going on.
            yield from self._run(islice(stream, engine.LARGE_JOB), threshold, count)
        yield from self._run(stream, threshold, engine.LARGE_JOB)

    def _run(
        self, stream: Iterator[Observation], threshold: float, count: int
    ) -> Iterator[Examined]:
        if not (first := list(islice(stream, 1))):
            return
        scorer = self._scorer(count)
        ahead, behind = tee(chain(first, stream))
        loaders = (_later(sight, s.photo, s.box, self._size) for s in ahead if not s.not_wildlife)
        results = process(loaders, scorer.batch_size, partial(scorer.examine, threshold=threshold))
        for seen in behind:
            yield seen, self.one(seen, threshold) if seen.not_wildlife else next(results)

    def features(self, photos: Iterable[ImageInput]) -> Floats:
        """A row for each whole photo. One that cannot be read raises, so that no row slips."""
        count = len(photos) if isinstance(photos, Sized) else 0
        embedder = self._scorer(count).embedder
        ahead, behind = tee(photos)
        loaders = (_later(load_pixels, photo, self._size) for photo in ahead)
        size, rows = embedder.engine.batch_size, list[Floats]()
        for row in process(loaders, size, lambda batch: embedder.see(batch, count == 1).features):
            name = path_of(next(behind)) or f"the photo at position {len(rows)}"
            if isinstance(row, ImageError):
                raise DataError(f"Cannot read {name}: {row}.")
            rows.append(row)
        width = self.setup.model.classifier.weight.shape[1]
        return np.array(rows, np.float32).reshape(len(rows), width)

    def compile(self) -> None:
        """Make and cache whatever the CPU needs."""
        self._scorer(1)

    def _scorer(self, photos: int) -> Scorer:
        device = engine.choose_device(self.setup.device, photos)
        with self._opening:
            if device not in self._scorers:
                self._scorers[device] = Scorer(
                    self.setup.model, device, self.setup.best, self.setup.crop
                )
            return self._scorers[device]


def _later(
    load: Callable[..., T], photo: ImageInput, *args: object
) -> Callable[[], T | ImageError]:
    if not isinstance(photo, str | os.PathLike | bytes):
        # The caller may reuse or close an array or image as soon as the next one is asked for.
        if isinstance(copy := attempt(load_image, photo), ImageError):
            return lambda: copy
        photo = copy
    return partial(attempt, load, photo, *args)
