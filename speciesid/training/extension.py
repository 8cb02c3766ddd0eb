"""Adding classes to a model without its training photos. Its own classes' rows do not change."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from speciesid.errors import ImageError
from speciesid.images.box import WHOLE, Box
from speciesid.images.decode import load_pixels
from speciesid.inference.embedder import Embedder
from speciesid.inference.engine import choose_device
from speciesid.inference.evidence import Evidence
from speciesid.inference.identifier import Identifier
from speciesid.inference.pipeline import attempt, process
from speciesid.networks.blueprint import readers_of
from speciesid.observations.observation import Observation
from speciesid.progress import track
from speciesid.store.classifier import Classifier, Floats, Spread, unit
from speciesid.store.config import Calibration
from speciesid.store.folder import Model
from speciesid.training.features import vanished
from speciesid.training.folds import FOLDS, Labels, assign_folds
from speciesid.training.head import rarity_bias
from speciesid.training.job import Job
from speciesid.training.rows import class_means, fit_rows

_STAND_INS, _LEAST_STAND_INS_A_CLASS = 1000, 5
# The old rows never learnt to avoid the new classes' photos. This evens that out, in logits.
_HEAD_START = 0.5
# A share of the area. A close-up that is cropped any less loses more than it gains.
_SMALL_VIEW = 0.4


def extend(job: Job, base: Model) -> Model:
    survey, config = job.survey, base.config
    device = choose_device(job.device, len(survey.photos))
    views = _views(job, base)
    classifiers, seen = {}, {}
    for name, (blueprint, calibration) in readers_of(base).items():
        seen[name] = _features(views, Embedder(blueprint, device))
        classifiers[name] = add_classes(
            base.classifiers[name], seen[name], survey.labels, calibration
        )

    folds, hits = assign_folds(survey.labels, survey.groups, FOLDS), []
    for out in (folds == fold for fold in np.unique(folds[folds >= 0])):
        features, labels = seen["classifier"], survey.labels
        trial = add_classes(base.classifier, features[~out], labels[~out], config.calibration)
        answers = trial.logits(features[out]).argmax(axis=1) - len(config.taxa)
        hits += (answers == labels[out]).tolist()
    # The earlier scores were those of a model with fewer classes.
    facts = {k: v for k, v in config.training.items() if k not in ("held_out", "test", "reasons")}
    facts["images"] = facts.get("images", 0) + len(survey.labels)
    facts["added"] = [*facts.get("added", ()), *survey.classes]
    if hits:
        method = "Cross-validation of the added classes"
        facts["held_out"] = {
            "method": method,
            "accuracy": float(np.mean(hits)),
            "images": len(hits),
        }
    # At a glance, field photos all look alike, so a class learnt from some would claim the rest.
    glance = config.glance and replace(
        config.glance, classes=config.glance.classes or len(config.taxa)
    )
    config = replace(config, taxa=config.taxa + job.taxa, glance=glance, training=facts)
    return Model(config, classifiers, base.network_file)


def _views(job: Job, base: Model) -> list[tuple[Path, Box]]:
    """Each photo, cropped if its subject is small: a whole frame would teach the scenery."""
    paths = list(job.survey.photos.values())
    found = Identifier(base, job.device).examiner.many(list(map(Observation, paths)), threshold=1)
    views = []
    for (_, evidence), path in zip(
        track(found, len(paths), "Finding subjects"), paths, strict=True
    ):
        if not isinstance(evidence, Evidence):
            raise vanished(path, evidence)
        small = evidence.view.width * evidence.view.height < _SMALL_VIEW
        views.append((path, evidence.view if small else WHOLE))
    return views


def _features(views: list[tuple[Path, Box]], embedder: Embedder) -> Floats:
    size, backbone = embedder.blueprint.size, embedder.blueprint.architecture.backbone.name
    loaders = (partial(attempt, load_pixels, path, size, view) for path, view in views)
    results = process(
        loaders, embedder.engine.batch_size, lambda batch: embedder.see(batch).features
    )
    rows = []
    for row, (path, _) in zip(
        track(results, len(views), f"Features from {backbone}"), views, strict=True
    ):
        if isinstance(row, ImageError):
            raise vanished(path, row)
        rows.append(row)
    return np.stack(rows)


def add_classes(
    old: Classifier, features: Floats, labels: Labels, calibration: Calibration
) -> Classifier:
    assert old.spread
    stand_ins, their_labels = _stand_ins(old.spread)
    stand_ins *= np.median(np.linalg.norm(features, axis=1))
    inputs = old.inputs(np.vstack([stand_ins, features]))
    theirs, ours = np.vsplit(inputs, [len(stand_ins)])
    start = class_means(ours, labels) - (0 if old.whitening else theirs.mean(axis=0))
    length = float(np.linalg.norm(old.weight, axis=1).mean())
    everyone = np.concatenate([their_labels, labels + len(old.weight)])
    rows = fit_rows(inputs, everyone, start, length, inputs @ old.weight.T)
    bias = rarity_bias(np.bincount(labels), calibration) + (_HEAD_START if old.whitening else 0)
    centres = np.vstack([old.spread.centres, unit(class_means(unit(features), labels))])
    return replace(
        old,
        weight=np.vstack([old.weight, rows]),
        bias=np.concatenate([old.bias, bias], dtype=np.float32),
        spread=replace(old.spread, centres=centres),
    ).rounded()


def _stand_ins(spread: Spread) -> tuple[Floats, Labels]:
    """Features drawn as the old classes' photos were scattered."""
    classes, width = spread.centres.shape
    labels = np.repeat(np.arange(classes), max(_LEAST_STAND_INS_A_CLASS, _STAND_INS // classes))
    random, rest = np.random.default_rng(0), spread.variances[-1]
    along = np.sqrt((spread.variances[:-1] - rest).clip(0))
    noise = random.normal(0, along, (len(labels), len(along))) @ spread.axes
    noise += random.normal(0, np.sqrt(rest), noise.shape)
    reach = np.sqrt(max(0.1, 1 - np.square(along).sum() - rest * width))
    return unit(reach * spread.centres[labels] + noise), labels
