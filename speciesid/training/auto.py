"""Running a recipe. With candidates: try each frozen, fine-tune the best, keep the winner."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from speciesid import __version__
from speciesid.data.audit import TrainingSet
from speciesid.models.config import Score
from speciesid.plugin.recipe import Recipe
from speciesid.progress import log
from speciesid.training.choice import Note, ranking, with_crops
from speciesid.training.linear_probe import linear_probe
from speciesid.training.recipes import recipe_dict
from speciesid.training.workspace import Trained, Workspace

if TYPE_CHECKING:
    from speciesid.training.hardware import Hardware

_GOOD_ENOUGH = 0.98
_LEAST_PHOTOS_A_CLASS = 20
_LEAST_EPOCHS = 5
_TIME_FOR_CANDIDATES = 0.5


def train(data: TrainingSet, recipe: Recipe, space: Workspace) -> Trained:
    reasons: list[str] = []

    def note(reason: str) -> None:
        log.info(reason)
        reasons.append(reason)

    data = with_crops(data, recipe, space, note)
    trained, score = _run(data, recipe, space, note), None
    if count := len(trained.held_out):
        _, accuracy = trained.judged_on(trained.held_out, data.labels)
        score = Score(method=data.describe(trained.method), accuracy=accuracy, images=count)
    return trained.with_facts(
        speciesid=__version__, recipe=recipe_dict(recipe), held_out=score, reasons=tuple(reasons)
    )


def _run(data: TrainingSet, recipe: Recipe, space: Workspace, note: Note) -> Trained:
    if recipe.candidates and (recipe.attention or recipe.hidden or not recipe.pretrained):
        recipe = replace(recipe, candidates=())
        log.info(
            f"Trying no frozen candidates: the layers asked for in {recipe.backbone} are untrained."
        )
    if not recipe.phases:  # With its features cached, this needs no torch.
        names = (*recipe.candidates, *recipe.frozen_candidates) if recipe.candidates else ()
        if names and not (recipe.backbone_options or recipe.pooling):  # Those suit one backbone.
            *_, best = ranking(data, recipe, names, space, note, lambda: _is_late(recipe, space))
            recipe = replace(recipe, backbone=best)
            if len(names) > 1:
                note(f"Chose {best}: no larger backbone that was tried did clearly better.")
        return linear_probe(data, recipe, space)
    from speciesid.training.hardware import training_hardware
    from speciesid.training.trainer import Trainer
    from speciesid.training.tuned import train_network

    with training_hardware(space.device) as hardware:
        if recipe.candidates:
            return _choose(data, recipe, space, hardware, note)
        return train_network(Trainer(data, recipe, space, hardware), data, space)


def _is_late(recipe: Recipe, space: Workspace) -> bool:
    minutes = (time.monotonic() - space.started) / 60
    return bool(recipe.minutes and minutes > _TIME_FOR_CANDIDATES * recipe.minutes)


def _choose(
    data: TrainingSet, recipe: Recipe, space: Workspace, hardware: "Hardware", note: Note
) -> Trained:
    labels, names = data.labels, (*recipe.candidates, *recipe.frozen_candidates)
    stopped = hardware.agree(space.unfinished_recipe())
    if stopped and stopped.backbone in recipe.candidates:
        note(f"Went on with {stopped.backbone}, which a stopped run had chosen.")
        names = (stopped.backbone,)
        # It keeps its length too, since an earlier version may have planned another.
        phases = tuple(
            replace(own, epochs=its.epochs, small_first=its.small_first)
            for own, its in zip(recipe.phases, stopped.phases, strict=False)
        )
        recipe = replace(recipe, phases=phases)
    frozen = replace(recipe, phases=())
    leaders = hardware.agree(
        ranking(data, frozen, names, space, note, lambda: _is_late(recipe, space))
    )
    best, name = leaders[-1], [each for each in leaders if each in recipe.candidates][-1]
    winner = linear_probe(data, replace(frozen, backbone=best), space)
    if not len(winner.held_out):
        note(f"Kept frozen {best}: no held-out photos could show anything to be better.")
        return winner

    obstacle = hardware.agree(_obstacle(data, recipe, winner))
    if not obstacle:
        from speciesid.training.trainer import Trainer
        from speciesid.training.tuned import train_network

        trainer = Trainer(data, replace(recipe, backbone=name), space, hardware)
        if trainer.epochs < min(_LEAST_EPOCHS, sum(phase.epochs for phase in recipe.phases)):
            obstacle = f"the time limit allows only {trainer.epochs:.1f} epochs of fine-tuning"
    if obstacle:
        note(f"Kept frozen {best}, the best candidate: {obstacle}.")
    else:
        tuned = train_network(trainer, data, space)
        shared = np.intersect1d(tuned.held_out, winner.held_out)
        before, after = (each.judged_on(shared, labels) for each in (winner, tuned))
        paid = after[0] < before[0]
        winner = replace(tuned if paid else winner, has_checkpoint=True)
        winner = winner.with_facts(steps=tuned.model.config.training.steps)
        note(
            f"Kept {f'fine-tuned {name}' if paid else f'frozen {best}'}: on {len(shared)} held-out "
            f"photos, fine-tuning took log loss from {before[0]:.3f} to {after[0]:.3f} "
            f"and top-1 from {before[1]:.1%} to {after[1]:.1%}."
        )
    return winner


def _obstacle(data: TrainingSet, recipe: Recipe, best: Trained) -> str | None:
    labels = data.labels
    if best.judged_on(best.held_out, labels)[1] >= _GOOD_ENOUGH:
        return "fine-tuning has too little left to gain"
    if np.median(np.bincount(labels)) < _LEAST_PHOTOS_A_CLASS:
        return f"fine-tuning needs about {_LEAST_PHOTOS_A_CLASS} photos a class"
    if not data.validation(recipe.validation)[best.held_out].any():
        return "there are no validation photos by which to judge fine-tuning"
    return None
