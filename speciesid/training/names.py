"""From the names of taxa to a model, with an image-text backbone."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from speciesid import __version__
from speciesid.data.audit import TrainingSet
from speciesid.data.dataset import read_datasets
from speciesid.data.features import cached, extract_features, with_views
from speciesid.data.prepare import prepare
from speciesid.engines import Embedder, check_device, choose_device
from speciesid.errors import DataError, SpeciesIdError, some
from speciesid.files import PathLike, local_path
from speciesid.models.blueprint import Blueprint, architecture_for, plugin_of
from speciesid.models.cache import file_sha256
from speciesid.models.card import model_card
from speciesid.models.config import (
    Architecture,
    ModelConfig,
    Ranges,
    Thresholds,
    TrainingFacts,
)
from speciesid.models.folder import Model, claiming, model_files, write_model
from speciesid.models.name_parts import Screen
from speciesid.models.tasks import classes_by_label
from speciesid.models.vectors import Floats, unit
from speciesid.pipeline import Options, Pipeline
from speciesid.pipeline.ranges import Location, RangePrior, checked_location
from speciesid.plugin.recipe import Recipe
from speciesid.plugin.registry import registry
from speciesid.progress import log
from speciesid.records import Observation
from speciesid.spreadsheet import TableLike, table_files
from speciesid.taxonomy.taxon import Taxon
from speciesid.training import field_fit
from speciesid.training.choice import locator, whole_and_cropped
from speciesid.training.field_fit import FieldSet
from speciesid.training.name_head import Labelled, Terms, kin_of
from speciesid.training.workspace import Workspace

PROMPTS = ("{common} {scientific} in the wild, stock photo", "{common}", "{common} - {scientific}")
_BACKBONE = "siglip2-b"
# Until it is measured, a model's logits count for this share, and it needs these probabilities.
# Scientific names alone mislead the most.
_CAUTION, _BY_LATIN = 0.6, 0.92
_UNMEASURED = Thresholds(familiarity=0, confidence=0.8, genus=0.95, family=0.95)
# The power to which ranges are raised. Fitted to photos of common species, it would hide the rare.
_HEED = 0.65
_SHARP_AND_BLURRED = (
    ("a sharp, high resolution photo.", "a blurry, low resolution photo."),
    ("a sharp, detailed photo of {}.", "a blurry, low resolution photo of {}."),
    ("a close-up portrait of {}", "{} in the distance, out of focus"),
)
_OTHER_THINGS = (
    "an insect, a butterfly, a moth, a dragonfly, a beetle, a bee, a spider, a bat, a monkey, "
    "a deer, a squirrel, a rodent, a rabbit, a cat, a dog, a fox, a bear, a wild boar, cattle, "
    "a horse, a sheep, a mammal, a bird, a lizard, a snake, a turtle, a frog, a fish, a crab, "
    "a snail, a flower, a plant, a tree, a mushroom, a person, a face, a vehicle, an aeroplane, "
    "a boat, a building, a room, food, a toy, a document, a screenshot, an empty landscape, "
    "an empty forest, an empty field, water, the sky, random noise, a blank image, a blurry pattern"
)


def from_names(
    taxa: Iterable[Taxon],
    out: PathLike,
    *,
    backbone: str = _BACKBONE,
    prompts: Sequence[str] = PROMPTS,
    group: str | None = None,
    ranges: str | None = None,
    field: Mapping[PathLike, Location] | None = None,
    photos: "TableLike | None" = None,
    task: str | None = None,
    credit: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> Path:
    """Make a model of these taxa from their names. docs/api.md describes the arguments."""
    check_device(device)
    if photos is not None and not field:
        raise SpeciesIdError("What photos add to names can be weighed only on `field` photos.")
    with claiming(folder := local_path(out), overwrite), tempfile.TemporaryDirectory() as scratch:
        model, terms = names_model(tuple(taxa), backbone, prompts, group, ranges)
        if field:
            pipeline, data = Pipeline(model, device), None
            sets = [_field_set(pipeline, *each, Path(scratch)) for each in field.items()]
            texts = [
                each.format(group or "a thing") for pair in _SHARP_AND_BLURRED for each in pair
            ]
            vectors = _text_vectors(model.config.architecture, texts)
            features = np.vstack([each.features for each in sets])
            terms = terms.with_clarity((vectors[::2] - vectors[1::2]).sum(axis=0), features)
            if photos is not None:
                known = registry().tasks.get(task) if task else None
                data = prepare(table_files(photos), Path(scratch), known, None)
            model = _fitted(pipeline, terms, sets, data)
        model = model.with_facts(credit=credit)
        write_model(folder, model_files(model, model_card(model.config)), overwrite)
    return folder


def listed_model(
    taxa: tuple[Taxon, ...], backbone: str | None, data: TrainingSet, space: Workspace
) -> Model:
    """It crops to the subject, unless photos show that this cuts off what tells them apart."""
    model = names_model(taxa, backbone or _BACKBONE)[0]
    if (both := whole_and_cropped(data, space)) and both[0].beats(both[1]):
        log.info(f"Did not crop to the subject: {both[1]} against {both[0]}.")
        return model.changed(locator=None)
    return model


def names_model(
    taxa: tuple[Taxon, ...],
    backbone: str,
    prompts: Sequence[str] = PROMPTS,
    group: str | None = None,
    ranges: str | None = None,
) -> tuple[Model, Terms]:
    """A model that has seen no photo, and the terms of its head."""
    found = registry().backbone(backbone)[0]
    if not found.build_text or not found.weights:
        raise SpeciesIdError(f"The backbone {backbone} cannot read names. siglip2-b can.")
    if len(taxa) < 2:
        raise DataError("A model needs at least two names.")
    has_common_names = all(t.common_name or not t.scientific_name for t in taxa)
    config = ModelConfig(
        architecture=architecture_for(Recipe(name="", backbone=backbone)),
        locator=locator(),
        thresholds=_UNMEASURED if has_common_names else replace(_UNMEASURED, confidence=_BY_LATIN),
        ranges=Ranges(prior=ranges, here=_HEED, world=_HEED) if ranges else None,
        prompts=tuple(prompts),
        training=TrainingFacts(speciesid=__version__),
        taxa=taxa,
    )
    texts = [_prompt(prompt, taxon) for prompt in prompts for taxon in taxa]
    things = [*filter(None, [group]), *(x for x in _OTHER_THINGS.split(", ") if x != group)]
    vectors = _text_vectors(config.architecture, texts + [f"a photo of {x}." for x in things])
    names, own, others = np.split(vectors, [len(texts), len(texts) + bool(group)])
    names = names.reshape(len(prompts), len(taxa), -1)
    offset = np.zeros(len(taxa), np.float32)
    if ranges and (world := RangePrior(config).at(None)):
        offset += _HEED * np.log(world.values)
    terms = Terms(
        names,
        kin_of(taxa),
        offset,
        Screen(own if group else unit(names.sum(axis=0)), others),
        hubness=np.zeros_like(offset),
    )
    return Model(config, (terms.head(_CAUTION * terms.first_guess).rounded(),), None), terms


def _prompt(prompt: str, taxon: Taxon) -> str:
    common = taxon.common_name or taxon.name
    scientific = taxon.scientific_name if taxon.scientific_name != common else None
    text = prompt.format(common=common, scientific=scientific or "")
    return " ".join(text.split()).removesuffix(" -")


def _text_vectors(architecture: Architecture, texts: list[str]) -> Floats:
    def compute(texts: Sequence[str]) -> Iterator[Floats]:
        from speciesid.nn.text import embed_texts
        from speciesid.training.hardware import cpu_has_bf16

        backbone = plugin_of(architecture.backbone).backbone(architecture.backbone.name)
        assert backbone
        return embed_texts(backbone, architecture, texts, cpu_has_bf16())

    keys = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
    by_key = dict(zip(keys, texts, strict=True))
    vectors = cached(by_key, ("text", architecture.backbone), compute, "Reading names", {})
    return np.stack([vectors[key] for key in keys])


def _features(photos: Mapping[str, Observation], pipeline: Pipeline) -> Floats:
    assert pipeline.model.config.locator
    views = with_views(photos, pipeline.model.config.locator, pipeline.device)
    device = choose_device(pipeline.device, len(views))
    return extract_features(views, Embedder(Blueprint.of(pipeline.model), device)).features


def _field_set(pipeline: Pipeline, data: PathLike, location: Location, scratch: Path) -> FieldSet:
    [samples] = read_datasets(table_files(data), scratch)
    classes = classes_by_label(pipeline.model, {sample.label for sample in samples})
    if others := [label for label, found in classes.items() if len(found) != 1]:
        raise DataError(f"In {data}, these labels name no one class: {some(others)}.")
    by_content = {file_sha256(s.path): s for s in samples if s.split != "test"}
    features = _features({key: s.observation for key, s in by_content.items()}, pipeline)
    truth = np.array([classes[sample.label][0] for sample in by_content.values()])
    weights = pipeline.ranges(Observation(b"", location=checked_location(location) or None))
    return FieldSet(
        features, truth, np.arange(len(truth)), "/".join(Path(data).absolute().parts[-2:]), weights
    )


def _fitted(
    pipeline: Pipeline, terms: Terms, sets: list[FieldSet], data: TrainingSet | None
) -> Model:
    model, photos = pipeline.model, None
    if data:
        features = _features(data.photos, pipeline)
        terms = terms.with_hubness(features, data.labels)
        positions = {taxon.name: position for position, taxon in enumerate(model.config.taxa)}
        truth = np.array([positions.get(taxon.name, -1) for taxon in data.taxa])[data.labels]
        photos = Labelled(features, truth, data.groups).only(truth >= 0)
    log.info("Fitting the head to the field photos.")
    head, tried = field_fit.fit_to_field(terms, sets, photos)
    rules = pipeline.rules(Options())
    thresholds = field_fit.thresholds_for(rules.rollup, tried, rules.thresholds)
    figures = tuple(field_fit.report(replace(rules, thresholds=thresholds), tried))
    log.info("\n  ".join(["With each set of field photos, and its species, left out:", *figures]))
    return (
        replace(model, heads=(head,))
        .changed(thresholds=thresholds)
        .with_facts(
            images=len(data.labels) if data else 0,
            field_images=sum(len(each.truth) for each in sets),
            reasons=figures,
        )
    )
