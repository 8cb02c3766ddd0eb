"""A loaded model that names photos."""

import os
import threading
from collections.abc import Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from speciesid.errors import ImageError, SpeciesIdError
from speciesid.images.decode import ImageInput
from speciesid.images.find import PhotoFinder
from speciesid.inference import engine
from speciesid.inference.pipeline import Result, path_of, process, try_load
from speciesid.inference.prediction import Answerer, Prediction
from speciesid.inference.scorer import Scorer
from speciesid.store.folder import Floats, Model
from speciesid.taxa.taxon import Taxon


class Identifier:
    """Made by `speciesid.load`. Safe to share between threads."""

    def __init__(self, model: Model, device: str = "auto") -> None:
        engine.check_device(device)
        self._model = model
        self._device = device
        self._answerer = Answerer(model.config.taxa, model.config.notes)
        self._scorers: dict[str, Scorer] = {}
        self._opening = threading.Lock()

    @property
    def taxa(self) -> tuple[Taxon, ...]:
        return self._model.config.taxa

    @property
    def training(self) -> dict[str, Any]:
        """The facts that the model records about how it was made."""
        return self._model.config.training

    def predict(self, photo: ImageInput, *, top_k: int = 5) -> Prediction:
        """Name one photo. One that cannot be read gives a prediction with status "error"."""
        _check_top_k(top_k)
        size = self._model.config.architecture.preprocessing.size
        if self._scorers:
            pixels = try_load(photo, size)
        else:  # The first photo is decoded while the network loads.
            with ThreadPoolExecutor(1) as pool:
                decoding = pool.submit(try_load, photo, size)
                self._scorer(1).prepare(alone=True)
            pixels = decoding.result()
        if isinstance(pixels, ImageError):
            return self._answer(path_of(photo), pixels, top_k)
        scores = self._scorer(1).scores(pixels[None], alone=True)
        return self._answer(path_of(photo), scores[0], top_k)

    def predict_many(
        self, photos: Iterable[ImageInput] | str | os.PathLike[str], *, top_k: int = 5
    ) -> Iterator[Prediction]:
        """Name photos lazily and in order. A folder stands for the photos below it."""
        _check_top_k(top_k)
        if isinstance(photos, str | os.PathLike | bytes | Image.Image):
            photos = [photos]
        elif isinstance(photos, np.ndarray) and photos.dtype.kind in "buif" and photos.ndim != 4:
            raise SpeciesIdError(
                "An array of photos must be N x height x width x channels. For one, use predict()."
            )
        return (
            self._answer(path, result, top_k)
            for path, result in self.probabilities(photos, folders=True)
        )

    def probabilities(
        self, photos: Iterable[ImageInput], *, folders: bool = False
    ) -> Iterator[Result]:
        """Each photo's path, with a probability for each of `taxa` or the error it gave."""
        count = len(photos) if isinstance(photos, Sized) else 0
        stream = _expand_folders(photos) if folders else iter(photos)
        if count < engine.LARGE_JOB:
            # A stream or a folder shows that it is a large job only by going on.
            yield from self._run(islice(stream, engine.LARGE_JOB), count)
        yield from self._run(stream, engine.LARGE_JOB)

    def _run(self, photos: Iterator[ImageInput], count: int) -> Iterator[Result]:
        if first := list(islice(photos, 1)):
            scorer = self._scorer(count)
            yield from process(chain(first, photos), scorer.size, scorer.batch_size, scorer.scores)

    def _scorer(self, photos: int) -> Scorer:
        device = engine.choose_device(self._device, photos)
        with self._opening:
            if device not in self._scorers:
                self._scorers[device] = Scorer(self._model, device)
            return self._scorers[device]

    def _answer(self, path: str | None, result: Floats | ImageError, top_k: int) -> Prediction:
        if isinstance(result, ImageError):
            return Prediction(path=path, status="error", error=str(result))
        return self._answerer.answer(path, result, top_k)


def _check_top_k(top_k: int) -> None:
    if top_k < 1:
        raise SpeciesIdError(f"top_k must be at least 1, not {top_k}.")


def _expand_folders(photos: Iterable[ImageInput]) -> Iterator[ImageInput]:
    finder = PhotoFinder()
    for photo in photos:
        if (path := path_of(photo)) and os.path.isdir(path):  # noqa: PTH112
            yield from finder.find(Path(path))
        else:
            yield photo
    finder.report_skipped()
