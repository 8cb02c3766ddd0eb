"""Choosing among frozen backbones, and whether to crop, on a sample of the photos."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from speciesid.data.audit import TrainingSet
from speciesid.data.features import extract_features, with_views
from speciesid.data.splits import FOLDS, assign_folds
from speciesid.engines import Embedder, choose_device
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.models.cache import cache_key
from speciesid.models.config import Architecture
from speciesid.plugin.recipe import Recipe
from speciesid.training.calibration import fit_head
from speciesid.training.linear_probe import frozen_blueprint
from speciesid.training.workspace import Workspace

_SAMPLE, _MOST_CLASSES = 300, 60
# Candidates come cheapest first. A later one must cut the log loss by this share and this amount.
_SHARE, _AMOUNT = 0.05, 0.01
_GOOD_ENOUGH = 0.98
# Once so many in a row have not won, a still larger one is not worth its time.
_MOST_MISSES = 3
# If a typical crop keeps this much of the frame, the photos are close-ups already.
_CLOSE_UP = 0.9

Note = Callable[[str], None]


class Tried(NamedTuple):
    loss: float
    accuracy: float

    def beats(self, other: "Tried") -> bool:
        return self.loss < (1 - _SHARE) * other.loss - _AMOUNT

    def __str__(self) -> str:
        return f"{self.accuracy:.1%} (log loss {self.loss:.3f})"


def locator() -> Architecture:
    return architecture_for(Recipe(name="", backbone="dinov2-s"))


def cropped(data: TrainingSet, device: str) -> TrainingSet:
    architecture = data.locator or locator()
    return replace(data, photos=with_views(data.photos, architecture, device), locator=architecture)


def with_crops(data: TrainingSet, recipe: Recipe, space: Workspace, note: Note) -> TrainingSet:
    """Cropped, if that is asked for or pays, or if most photos come with a box."""
    if recipe.crop == "yes" or np.mean([bool(e.box) for e in data.photos.values()]) >= 0.5:
        return cropped(data, space.device)
    if (
        recipe.crop == "no"
        or space.has_coarse_split()
        or not (both := whole_and_cropped(data, space))
    ):
        return data
    whole, crops = both
    pays = crops.beats(whole)
    note(f"{'Cropped' if pays else 'Did not crop'} to the subject: {crops} against {whole}.")
    return cropped(data, space.device) if pays else data


def whole_and_cropped(data: TrainingSet, space: Workspace) -> tuple[Tried, Tried] | None:
    """How each does on the locator's own features. None if that cannot tell them apart."""
    if not (sample := _sample(data)):
        return None
    close = cropped(sample, space.device)
    if np.median([e.view.width * e.view.height for e in close.photos.values()]) >= _CLOSE_UP:
        return None
    whole, crops = (_tried(each, Blueprint(locator()), space) for each in (sample, close))
    return whole, crops


def ranking(
    data: TrainingSet,
    recipe: Recipe,
    names: Sequence[str],
    space: Workspace,
    note: Note,
    is_late: Callable[[], bool],
) -> list[str]:
    """Each candidate that beat all before it, the best last."""
    if len(names) == 1 or not (sample := _sample(data)):
        return [names[0]]
    leaders, best = list[str](), Tried(math.inf, 0)
    for name in names:
        if leaders and names.index(name) > names.index(leaders[-1]) + _MOST_MISSES:
            break
        if best.accuracy >= _GOOD_ENOUGH and sample.classes == data.classes:
            break
        if leaders and is_late():
            note(f"Did not try {name}: half of the time was spent.")
            continue
        tried = _tried(
            sample, frozen_blueprint(replace(recipe, backbone=name), space.scratch), space
        )
        note(f"Frozen {name} cross-validates at {tried} on {len(sample.labels)} photos.")
        if tried.beats(best):
            best = tried
            leaders.append(name)
    return leaders


def _sample(data: TrainingSet) -> TrainingSet | None:
    """It changes little when photos are added, so its features stay cached."""
    classes = sorted(range(len(data.classes)), key=lambda c: cache_key(data.classes[c]))
    classes = [c for c in classes if (data.labels == c).sum() > 1][:_MOST_CLASSES]
    if len(classes) < 2:
        return None
    rows = np.zeros(len(data.labels), bool)
    for position in classes:
        rows[np.flatnonzero(data.labels == position)[: _SAMPLE // len(classes)]] = True
    sample = data.only(rows)
    can_judge = data.can_hold_out and (assign_folds(sample.labels, sample.groups, FOLDS) >= 0).any()
    return sample if can_judge else None


def _tried(sample: TrainingSet, blueprint: Blueprint, space: Workspace) -> Tried:
    embedder = Embedder(blueprint, choose_device(space.device, len(sample.labels)))
    features = extract_features(sample.photos, embedder).features
    held = fit_head(
        features, sample.labels, assign_folds(sample.labels, sample.groups, FOLDS)
    ).held_out
    own = held.scores[np.arange(len(held.truth)), held.truth]
    return Tried(float(-np.log(own.clip(1e-4)).mean()), float(held.right.mean()))
