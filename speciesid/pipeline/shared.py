"""A pipeline whose callers share its threads and its batches, as a server's requests do."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from speciesid.engines import LARGE_JOB
from speciesid.media.prefetch import worker_count
from speciesid.models.folder import Model
from speciesid.pipeline import Options, Pipeline
from speciesid.records import Observation


class _Waiting(NamedTuple):
    observation: Observation
    options: Options
    scored: Future[list[Observation]]


class SharedPipeline(Pipeline):
    def __init__(self, model: Model, device: str, best: bool = False, crop: bool = True) -> None:
        super().__init__(model, device, best, crop)
        self._pool, self._turn = ThreadPoolExecutor(worker_count()), threading.Lock()
        self._waiting: list[_Waiting] = []

    def score(
        self, observations: Iterable[Observation], options: Options, count: int
    ) -> Iterator[Observation]:
        # The other options act on the scores, so they need not keep photos apart.
        options = Options(
            threshold=options.threshold,
            detector=options.detector,
            detector_argument=options.detector_argument,
        )
        size = self.cascade(LARGE_JOB).batch_size
        own = [_Waiting(each, options, Future()) for each in observations]
        with self._turn:
            self._waiting += own
        for _ in own:
            self._pool.submit(self._score_some, size)
        for each in own:
            yield from each.scored.result()

    def _score_some(self, size: int) -> None:
        """It takes whatever is waiting by then, so that nobody waits for a batch to fill."""
        with self._turn:
            alike = (each for each in self._waiting if each.options == self._waiting[0].options)
            batch = list(islice(alike, size))
            taken = {each.scored for each in batch}
            self._waiting = [each for each in self._waiting if each.scored not in taken]
        if not batch:
            return
        try:
            numbered = [replace(each.observation, group=n) for n, each in enumerate(batch)]
            scored = self.score_batch(batch[0].options, self.cascade(LARGE_JOB), numbered)
        except Exception as error:
            for each in batch:
                each.scored.set_exception(error)
            return
        for number, each in enumerate(batch):
            own = (found for found in scored if found.group == number)
            each.scored.set_result([replace(found, group=each.observation.group) for found in own])
