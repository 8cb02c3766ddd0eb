"""`load`, and what a loaded model does: predict, embed, explain and be evaluated."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

import msgspec
import numpy as np

from speciesid.engines import Embedder, check_device, choose_device
from speciesid.errors import DataError, ImageError, SpeciesIdError, did_you_mean
from speciesid.files import PathLike, local_path
from speciesid.models import hub
from speciesid.models.blueprint import Blueprint, members_of
from speciesid.models.tasks import find_model
from speciesid.models.vectors import Floats
from speciesid.pipeline import VIDEO_RATE, Options, Pipeline
from speciesid.pipeline.decide import decide, with_soft_priors
from speciesid.pipeline.detect import built, chosen_detector, with_file
from speciesid.pipeline.events import as_events, candidates_for, checked_gap, with_top
from speciesid.pipeline.inputs import (
    Group,
    Photos,
    by_individual,
    checked_measurements,
    is_one_photo,
    listed,
    observe,
    observe_all,
    with_sheet,
)
from speciesid.pipeline.priors import checked_priors
from speciesid.pipeline.ranges import Location, checked_location
from speciesid.pipeline.read import map_pixels
from speciesid.plugin.contracts import Archive, Measurement, Task
from speciesid.plugin.registry import registry
from speciesid.records import Observation, Prediction
from speciesid.spreadsheet import TableLike, is_table, table_file
from speciesid.taxonomy.checklist import Checklist, SpeciesList, checklist_for
from speciesid.taxonomy.taxon import Taxon

if TYPE_CHECKING:
    from torch import Tensor, nn

    from speciesid.catalogue import Species
    from speciesid.evaluation.metrics import Evaluation
    from speciesid.explanation import Explainer, Explanation

Quality = Literal["standard", "best"]


def load(
    reference: PathLike, *, device: str = "auto", quality: Quality = "standard", crop: bool = True
) -> "Identifier":
    """Open a task's model, a model folder, or "hf:owner/name[@revision]".

    A string that names a task means the task, even if a folder has that name too.
    """
    check_device(device)
    if quality not in get_args(Quality):
        raise SpeciesIdError(f"The quality is standard or best, not {quality!r}.")

    def train(task: Task, archive: Archive, folder: Path) -> None:
        from speciesid.training.finetune import train_on_first_use

        train_on_first_use(task, archive, folder, device)

    model, _ = find_model(reference, train)
    return Identifier(Pipeline(model, device, quality == "best", crop))


def loaded(model: "Identifier | PathLike") -> "Identifier":
    return model if isinstance(model, Identifier) else load(model)


class Identifier:
    """Made by `speciesid.load`. Safe to share between threads."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.model = pipeline, pipeline.model

    def __repr__(self) -> str:
        return f"<Identifier {self.model.version}, {len(self.taxa):,} classes>"

    @property
    def taxa(self) -> tuple[Taxon, ...]:
        return self.model.config.taxa

    @property
    def training(self) -> dict[str, Any]:
        """The facts that the model records about how it was made."""
        facts: dict[str, Any] = json.loads(msgspec.json.encode(self.model.config.training))
        return facts

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return self.model.config.measurements

    @property
    def threshold(self) -> float:
        """The confidence that a name needs, unless a call says otherwise."""
        return self.pipeline.rules(Options()).thresholds.confidence

    def find(self, name: str) -> list[int]:
        """The positions in `taxa` of the classes that have this name."""
        exact = [position for position, taxon in enumerate(self.taxa) if taxon.label == name]
        if not (classes := exact or registry().languages.index(self.taxa, [name]).find(name)):
            known = [n for t in self.taxa for n in (t.label, t.name, t.common_name) if n]
            raise DataError(f"The model has no class {name!r}.{did_you_mean(name, known)}")
        return classes

    def checklist(self, species: SpeciesList, language: str | None = None) -> Checklist:
        """Match a table or some names to the model's classes, and report those that match none."""
        return checklist_for(self.taxa, species, registry().languages, language)

    def species(
        self, search: str | None = None, *, location: Location = None, language: str | None = None
    ) -> "list[Species]":
        """The classes that it knows. With a location, those that occur there, commonest first."""
        from speciesid.catalogue import list_species

        languages, place = registry().languages, checked_location(location)
        here = self.pipeline.ranges.at(place) if place else None
        if place and not here:
            raise SpeciesIdError("No plugin has ranges for this model's classes.")
        names = languages.names(languages.code(language))
        found = list_species(self.taxa, search, names, here)
        if search and not found:  # It may be a whole name in another language.
            return list_species(languages.with_aliases(self.taxa, [search]), search, names, here)
        return found

    def predict(
        self,
        photo: Any,
        *,
        top_k: int = 5,
        threshold: float | None = None,
        species_list: "SpeciesList | None" = None,
        measurements: Mapping[str, float] | None = None,
        priors: Mapping[str, Any] | None = None,
        box: Sequence[float] | None = None,
        location: Location = None,
        language: str | None = None,
        coordinates: bool = False,
    ) -> Prediction:
        """Name one photo. One that cannot be read gives a prediction with status "error"."""
        options = Options.of(top_k, threshold, coordinates, priors, location, language)
        [[prediction, *_]] = self.pipeline.run(
            *self.plan([observe(photo, box)], options, species_list, measurements), 1
        )
        return prediction

    def predict_many(
        self,
        photos: Photos,
        *,
        top_k: int = 5,
        threshold: float | None = None,
        species_list: "SpeciesList | None" = None,
        measurements: "Mapping[str, float] | TableLike | None" = None,
        priors: Mapping[str, Any] | None = None,
        boxes: PathLike | None = None,
        detect: bool = False,
        detector: str | None = None,
        combine: bool = False,
        events: float | None = None,
        video_rate: float = VIDEO_RATE,
        location: Location = None,
        language: str | None = None,
        coordinates: bool = False,
    ) -> Iterator[Prediction]:
        """Name photos lazily and in order. A folder stands for the photos below it."""
        gap, photos = checked_gap(events, combine), listed(photos)
        kept = candidates_for(top_k, gap)
        options = Options.of(kept, threshold, coordinates, priors, location, language, video_rate)
        detector = chosen_detector(detect, detector)
        plan = self.plan(
            observe_all(photos, videos=True),
            options,
            species_list,
            measurements,
            boxes,
            detector,
            combine,
        )
        count = len(photos) if isinstance(photos, Sized) and len(photos) > 1 else 0
        records = chain.from_iterable(self.pipeline.run(*plan, count))
        return records if gap is None else with_top(as_events(records, gap), top_k)

    def plan(
        self,
        observations: Iterable[Observation],
        options: Options,
        species_list: "SpeciesList | None",
        measurements: "Mapping[str, float] | TableLike | None",
        boxes: PathLike | None = None,
        detector: str | None = None,
        combine: bool = False,
    ) -> tuple[Iterable[Group], Options]:
        """What `Pipeline.run` takes, for the arguments of `predict_many`."""
        priors, declared = checked_priors(options.priors), self.measurements
        if species_list is not None:
            priors["species-list"] = self.checklist(species_list, options.language)
        if is_table(measurements):
            observations = with_sheet(observations, table_file(measurements), declared, combine)
        elif measurements:
            values = checked_measurements(cast(Mapping[str, float], measurements), declared)
            observations = (replace(each, measurements=values) for each in observations)
        if measurements is not None:
            priors["measurements"] = declared
        if boxes and detector:
            raise SpeciesIdError("Give only one of --boxes, --detect and --detector.")
        name, _, argument = (f"megadetector={boxes}" if boxes else detector or "").partition("=")
        if name and (found := registry().detectors.get(name)).read:
            observations = with_file(observations, found, argument)
        options = replace(
            options, priors=priors, detector=name or None, detector_argument=argument or None
        )
        singly = ((each,) for each in observations)
        return by_individual(observations, declared) if combine else singly, options

    def probabilities(self, photos: Photos) -> Iterator[tuple[str | None, Floats | ImageError]]:
        """Each photo's path, with a probability for each of `taxa` or the error it gave."""
        count = len(photos) if isinstance(photos := listed(photos), Sized) else 0
        for each in self.pipeline.score(map(observe, photos), Options(), count):
            yield each.path, ImageError(each.error) if each.scores is None else each.scores

    def embed(self, photos: Photos) -> Floats:
        """The features that the head reads: a vector for a photo, or a row each for many.

        A photo that cannot be read raises, so that no row slips.
        """
        if is_one_photo(photos):
            vector: Floats = self.embed([photos])[0]
            return vector
        count = len(photos) if isinstance(photos := listed(photos), Sized) else 0
        embedder, rows = self._embedder(choose_device(self.pipeline.device, count)), list[Floats]()
        ahead, behind = tee(map(observe, photos))
        size, batch = embedder.blueprint.size, embedder.engine.batch_size
        results = map_pixels(lambda x: embedder.embed(x, count == 1).features, ahead, size, batch)
        for row, each in zip(results, behind, strict=True):
            if isinstance(row, ImageError):
                raise DataError(f"Cannot read {each.path or f'photo {len(rows)}'}: {row}.")
            rows.append(row)
        return np.array(rows, np.float32).reshape(len(rows), self.model.head.weight.shape[1])

    def explain(
        self,
        photo: Any,
        name: str | None = None,
        *,
        box: Sequence[float] | None = None,
        location: Location = None,
    ) -> "Explanation":
        """Show what in a photo speaks for its likeliest class, or for the class `name`."""
        classes = list(range(len(self.taxa))) if name is None else self.find(name)
        options = Options.of(location=location)
        [scored] = self.pipeline.weigh(
            self.pipeline.score([observe(photo, box)], options, 1), options
        )
        if scored.scores is None:
            raise DataError(f"Cannot read {scored.path or 'the photo'}: {scored.error}.")
        [prediction] = decide([scored], self.pipeline.rules(options), self.model, False)
        scored = replace(scored, scores=(scores := with_soft_priors(scored)))
        return self._explainer.explain(scored, prediction, classes[scores[classes].argmax()])

    def make_ready(self, detect: bool = False) -> None:
        """Download and compile all that it needs, so that it then works with no network."""
        # A compiled network needs no weights, but heat maps, a GPU and the next compilation do.
        for blueprint, _, _ in members_of(self.model)[: None if self.pipeline.best else 1]:
            if (weights := blueprint.architecture.backbone.weights) and not blueprint.own_weights:
                hub.fetch(weights)
        if (locator := self.model.config.locator) and locator.backbone.weights:
            hub.fetch(locator.backbone.weights)
        for best in {False, self.pipeline.best}:
            Pipeline(self.model, "cpu", best).cascade(1)
        if name := chosen_detector(detect, None):
            built(registry().detectors.get(name), None)

    def to_torch(self) -> "tuple[nn.Module, Callable[[Any], Tensor]]":
        """A new module from a batch of images to logits, and the transform that makes an image."""
        from speciesid.nn.classifier import Classifier, transform

        preprocessing = self.model.config.architecture.preprocessing
        return Classifier(self.model).eval(), partial(transform, preprocessing)

    @cached_property
    def _embedder(self) -> Callable[[str], Embedder]:
        return cache(partial(Embedder, Blueprint.of(self.model)))

    @cached_property
    def _explainer(self) -> "Explainer":
        from speciesid.explanation import Explainer

        return Explainer(self.model)


def evaluate(
    model: Identifier | PathLike,
    data: TableLike,
    *more: TableLike,
    threshold: float | None = None,
    location: Location = None,
    language: str | None = None,
    boxes: PathLike | None = None,
    plots: PathLike | None = None,
    plot_format: str = "png",
) -> "Evaluation":
    """Score a model. Of data with splits, the most held-out one is used."""
    from speciesid.evaluation.metrics import evaluate_data

    if plot_format not in ("png", "svg", "pdf"):
        raise SpeciesIdError(f"Plots are png, svg or pdf, not {plot_format!r}.")
    pipeline = loaded(model).pipeline
    if plots:
        local_path(plots).mkdir(parents=True, exist_ok=True)
    options = Options.of(threshold=threshold, location=location, language=language)
    result = evaluate_data(pipeline, [data, *more], options, boxes)
    if plots:
        from speciesid.evaluation.plots import write_plots

        write_plots(result, pipeline.model.config.training.history, local_path(plots), plot_format)
    return result
