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
    trained, score = _run(data, recipe, space), None
    if count := len(trained.held_out):
        _, accuracy = trained.judged_on(trained.held_out, data.labels)
        score = Score(method=trained.method, accuracy=accuracy, images=count)
    return trained.with_facts(speciesid=__version__, recipe=recipe_dict(recipe), held_out=score)


def _run(data: TrainingSet, recipe: Recipe, space: Workspace) -> Trained:
    if recipe.candidates and (recipe.attention or recipe.hidden or not recipe.pretrained):
        recipe = replace(recipe, candidates=())
        log.info(
            f"Trying no frozen candidates: the layers asked for in {recipe.backbone} are untrained."
        )
    if not recipe.phases and not recipe.candidates:
        return linear_probe(data, recipe, space)  # With its features cached, this needs no torch.
    from speciesid.training.hardware import training_hardware
    from speciesid.training.trainer import Trainer
    from speciesid.training.tuned import train_network

    with training_hardware(space.device) as hardware:
        if recipe.candidates:
            return _choose(data, recipe, space, hardware)
        return train_network(Trainer(data, recipe, space, hardware), data, space)


def _choose(data: TrainingSet, recipe: Recipe, space: Workspace, hardware: "Hardware") -> Trained:
    reasons: list[str] = []

    def note(reason: str) -> None:
        log.info(reason)
        reasons.append(reason)

    labels = data.labels
    frozen: dict[str, Trained] = {}
    losses: dict[str, float] = {}
    candidates = recipe.candidates
    if (chosen := hardware.agree(space.unfinished_backbone())) in candidates:
        note(f"Went on with {chosen}, which a stopped run had chosen.")
        candidates = (chosen,)
    for name in candidates:
        minutes = (time.monotonic() - space.started) / 60
        late = bool(recipe.minutes and minutes > _TIME_FOR_CANDIDATES * recipe.minutes)
        skip = hardware.agree(late)
        if frozen and skip:
            note(f"Did not try {name}: half of the time was spent.")
            continue
        frozen[name] = linear_probe(data, replace(recipe, backbone=name, phases=()), space)
        if not len(frozen[name].held_out):
            note(f"Kept frozen {name}: no held-out photos could show anything to be better.")
            return frozen[name].with_facts(reasons=tuple(reasons))
        losses[name], accuracy = frozen[name].judged_on(frozen[name].held_out, labels)
        note(f"Frozen {name} cross-validates at {accuracy:.1%} (log loss {losses[name]:.3f}).")
    name = hardware.agree(min(frozen, key=losses.__getitem__))
    winner = frozen[name]

    obstacle = hardware.agree(_obstacle(data, recipe, winner))
    if not obstacle:
        from speciesid.training.trainer import Trainer
        from speciesid.training.tuned import train_network

        trainer = Trainer(data, replace(recipe, backbone=name), space, hardware)
        if trainer.epochs < min(_LEAST_EPOCHS, sum(phase.epochs for phase in recipe.phases)):
            obstacle = f"the time limit allows only {trainer.epochs:.1f} epochs of fine-tuning"
    if obstacle:
        note(f"Kept frozen {name}, the candidate with the lowest log loss: {obstacle}.")
    else:
        tuned = train_network(trainer, data, space)
        shared = np.intersect1d(tuned.held_out, winner.held_out)
        before, after = (each.judged_on(shared, labels) for each in (winner, tuned))
        paid = after[0] < before[0]
        winner = replace(tuned if paid else winner, has_checkpoint=True)
        winner = winner.with_facts(steps=tuned.model.config.training.steps)
        note(
            f"Kept {'fine-tuned' if paid else 'frozen'} {name}: on {len(shared)} held-out photos, "
            f"fine-tuning took log loss from {before[0]:.3f} to {after[0]:.3f} "
            f"and top-1 from {before[1]:.1%} to {after[1]:.1%}."
        )
    return winner.with_facts(reasons=tuple(reasons))


def _obstacle(data: TrainingSet, recipe: Recipe, best: Trained) -> str | None:
    labels = data.labels
    if best.judged_on(best.held_out, labels)[1] >= _GOOD_ENOUGH:
        return "fine-tuning has too little left to gain"
    if np.median(np.bincount(labels)) < _LEAST_PHOTOS_A_CLASS:
        return f"fine-tuning needs about {_LEAST_PHOTOS_A_CLASS} photos a class"
    if not data.validation(recipe.validation)[best.held_out].any():
        return "there are no validation photos by which to judge fine-tuning"
    return None if recipe.phases else "the recipe has no phases"
