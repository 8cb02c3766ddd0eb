"""A loaded model that names photos."""

import os
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from functools import cached_property
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from PIL import Image

from speciesid.errors import DataError, ImageError, SpeciesIdError, did_you_mean, some
from speciesid.extend.contracts import Measurement, Task
from speciesid.images.box import checked_box
from speciesid.images.capture import Capture
from speciesid.images.formats import ImageInput
from speciesid.inference.answerer import Answerer
from speciesid.inference.evidence import Evidence
from speciesid.inference.examiner import Examiner, Setup
from speciesid.inference.measuring import Measuring
from speciesid.inference.prediction import Prediction
from speciesid.inference.ranks import Ranks
from speciesid.observations.observation import (
    Case,
    Observation,
    Photos,
    by_individual,
    observe,
    path_of,
    with_boxes,
    with_sheet,
)
from speciesid.progress import say
from speciesid.spreadsheet import EMPTY
from speciesid.store.classifier import Floats
from speciesid.store.config import Thresholds
from speciesid.store.folder import Model
from speciesid.taxa.checklist import Checklist, Entry, match_checklist, read_checklist
from speciesid.taxa.names import NameIndex
from speciesid.taxa.taxon import Taxon

if TYPE_CHECKING:
    from speciesid.inference.explanation import Explainer, Explanation

PathLike = str | os.PathLike[str]
Quality = Literal["standard", "best"]
SpeciesList = Checklist | PathLike | Iterable[str]

_MOST_UNMATCHED = 100


class Identifier:
    """Made by `speciesid.load`. Safe to share between threads."""

    def __init__(
        self,
        model: Model,
        device: str = "auto",
        *,
        quality: Quality = "standard",
        crop: bool = True,
        task: Task | None = None,
    ) -> None:
        if quality not in ("standard", "best"):
            raise SpeciesIdError(f"The quality is standard or best, not {quality!r}.")
        self._model, self._task = model, task
        self.examiner = Examiner(Setup(model, device, quality == "best", crop))
        self.ranks = Ranks(self.taxa)

    @property
    def taxa(self) -> tuple[Taxon, ...]:
        return self._model.config.taxa

    @property
    def training(self) -> dict[str, Any]:
        """The facts that the model records about how it was made."""
        return self._model.config.training

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        """A task's own come first, since its plugin may be newer than the model."""
        return (self._task and self._task.measurements) or self._model.config.measurements

    @property
    def threshold(self) -> float:
        """The confidence that a name needs, unless a call says otherwise."""
        return self.thresholds(None).confidence

    def thresholds(self, threshold: float | None) -> Thresholds:
        config = self._model.config
        own = (self.examiner.setup.best and config.best_thresholds) or config.thresholds
        if threshold is None:
            return own
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise SpeciesIdError(f"The threshold is a probability from 0 to 1, not {threshold!r}.")
        return replace(own, confidence=float(threshold)) if threshold else Thresholds()

    def find(self, name: str) -> list[int]:
        """The positions in `taxa` of the classes that have this name."""
        if not (classes := NameIndex(self.taxa).find(name)):
            known = [n for t in self.taxa for n in (t.label, t.name, t.common_name) if n]
            raise DataError(f"The model has no class {name!r}.{did_you_mean(name, known)}")
        return classes

    def checklist(self, species: SpeciesList) -> Checklist:
        """Match a file or some names to the model's classes, and report those that match none."""
        if isinstance(species, Checklist):
            return species
        if isinstance(species, str | os.PathLike):
            entries = read_checklist(Path(species).expanduser())
        else:
            entries = [Entry((name,)) for name in map(str, species) if name not in {"None", *EMPTY}]
        result = match_checklist(entries, self.taxa)
        say(f"The species list names {len(result.labels)} of the {len(self.taxa)} classes.")
        if missing := result.unmatched:
            text = f"Names that match no class ({len(missing):,}): {some(missing, _MOST_UNMATCHED)}"
            say(textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False))
        return result

    def predict(
        self,
        photo: ImageInput,
        *,
        top_k: int = 5,
        threshold: float | None = None,
        species_list: SpeciesList | None = None,
        measurements: Mapping[str, float] | None = None,
        box: Sequence[float] | None = None,
        coordinates: bool = False,
    ) -> Prediction:
        """Name one photo. One that cannot be read gives a prediction with status "error"."""
        answerer = self.answerer(top_k, threshold, species_list, coordinates)
        place = None if box is None else checked_box(box, "A box")
        seen = Observation(photo, place, self._measuring.checked(measurements or {}))
        return answerer.one(seen, self.examiner.one(seen, answerer.thresholds.confidence))

    def predict_many(
        self,
        photos: Photos,
        *,
        top_k: int = 5,
        threshold: float | None = None,
        species_list: SpeciesList | None = None,
        measurements: Mapping[str, float] | PathLike | None = None,
        boxes: PathLike | None = None,
        combine: bool = False,
        coordinates: bool = False,
    ) -> Iterator[Prediction]:
        """Name photos lazily and in order. A folder stands for the photos below it."""
        answerer = self.answerer(top_k, threshold, species_list, coordinates)
        cases = self.cases(photos, measurements, boxes, combine)
        count = len(photos) if isinstance(photos, Sized) and not isinstance(photos, str) else 0
        return chain.from_iterable(self.examiner.answer(cases, answerer, count))

    def cases(
        self,
        photos: Photos,
        measurements: Mapping[str, float] | PathLike | None,
        boxes: PathLike | None,
        combine: bool,
    ) -> Iterable[Case]:
        seen: Iterable[Observation] = observe(photos)
        if isinstance(measurements, str | os.PathLike):
            names = [measurement.name for measurement in self.measurements]
            seen = with_sheet(seen, Path(measurements).expanduser(), names, combine)
        elif measurements:
            values = self._measuring.checked(measurements)
            seen = (replace(each, measurements=values) for each in seen)
        cases = with_boxes(seen, Path(boxes).expanduser()) if boxes else zip(seen)
        return by_individual(cases) if combine else cases

    def probabilities(
        self, photos: Iterable[ImageInput]
    ) -> Iterator[tuple[str | None, Floats | ImageError]]:
        """Each photo's path, with a probability for each of `taxa` or the error it gave."""
        count = len(photos) if isinstance(photos, Sized) else 0
        for seen, found in self.examiner.many(map(Observation, photos), self.threshold, count):
            assert not isinstance(found, Capture)
            yield path_of(seen.photo), found.scores if isinstance(found, Evidence) else found

    def embed(self, photos: ImageInput | Iterable[ImageInput]) -> Floats:
        """The features that the classifier reads: a vector for a photo, or a row each for many."""
        is_array = (
            isinstance(photos, np.ndarray) and photos.ndim < 4 and photos.dtype.kind in "buif"
        )
        if is_array or isinstance(photos, str | os.PathLike | bytes | bytearray | Image.Image):
            vector: Floats = self.examiner.features([cast(ImageInput, photos)])[0]
            return vector
        return self.examiner.features(photos)

    def explain(self, photo: ImageInput, name: str | None = None) -> "Explanation":
        """Show what in a photo speaks for its likeliest class, or for the class `name`."""
        classes = list(range(len(self.taxa))) if name is None else self.find(name)
        seen = Observation(photo)
        evidence = self.examiner.one(seen, self.threshold)
        if not isinstance(evidence, Evidence):
            raise DataError(f"Cannot read {path_of(photo) or 'the photo'}: {evidence}.")
        prediction = self.answerer().one(seen, evidence)
        position = classes[evidence.scores[classes].argmax()]
        return self._explainer.explain(photo, evidence, prediction, position)

    @cached_property
    def _explainer(self) -> "Explainer":
        from speciesid.inference.explanation import Explainer

        return Explainer(self._model)

    @cached_property
    def _measuring(self) -> Measuring:
        return Measuring(self.measurements, self.taxa)

    def answerer(
        self,
        top_k: int = 5,
        threshold: float | None = None,
        species_list: SpeciesList | None = None,
        coordinates: bool = False,
    ) -> Answerer:
        if top_k < 1:
            raise SpeciesIdError(f"top_k must be at least 1, not {top_k}.")
        listed, beyond = None, 0.0
        if species_list is not None:
            checklist = self.checklist(species_list)
            labels, lacking = checklist.labels, len(checklist.unmatched)
            beyond = lacking / (lacking + len(labels))
            listed = np.array([taxon.label in labels for taxon in self.taxa])
            if listed.sum() < len(labels):
                raise DataError(f"This checklist ({some(sorted(labels))}) is another model's.")
        return Answerer(
            ranks=self.ranks,
            measuring=self._measuring,
            thresholds=self.thresholds(threshold),
            listed=listed,
            beyond=beyond,
            notes=self._model.config.notes,
            top_k=top_k,
            coordinates=coordinates,
            model=self._model.version,
        )
