"""Recipes with candidates: try each frozen, fine-tune the best if that may pay, keep the winner."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from speciesid.extend.recipe import Recipe
from speciesid.progress import say
from speciesid.training.frozen import train_frozen
from speciesid.training.job import Job, Trained
from speciesid.training.resuming import unfinished_backbone

if TYPE_CHECKING:
    from speciesid.training.hardware import Hardware

_GOOD_ENOUGH = 0.98
_LEAST_PHOTOS_A_CLASS = 20
_LEAST_EPOCHS = 5
_TIME_FOR_CANDIDATES = 0.5


def train_auto(job: Job, recipe: Recipe, hardware: "Hardware") -> Trained:
    reasons: list[str] = []

    def note(reason: str) -> None:
        say(reason)
        reasons.append(reason)

    labels = job.survey.labels
    frozen: dict[str, Trained] = {}
    losses: dict[str, float] = {}
    candidates = recipe.candidates
    if (chosen := hardware.agree(unfinished_backbone(job.checkpoint))) in candidates:
        note(f"Went on with {chosen}, which a stopped run had chosen.")
        candidates = (chosen,)
    for name in candidates:
        minutes = (time.monotonic() - job.started) / 60
        late = bool(recipe.minutes and minutes > _TIME_FOR_CANDIDATES * recipe.minutes)
        skip = hardware.agree(late)
        if frozen and skip:
            note(f"Did not try {name}: half of the time was spent.")
            continue
        frozen[name] = train_frozen(job, replace(recipe, backbone=name, phases=()))
        if not len(frozen[name].held_out):
            note(f"Kept frozen {name}: no held-out photos could show anything to be better.")
            frozen[name].model.config.training["reasons"] = reasons
            return frozen[name]
        losses[name], accuracy = frozen[name].judged_on(frozen[name].held_out, labels)
        note(f"Frozen {name} cross-validates at {accuracy:.1%} (log loss {losses[name]:.3f}).")
    name = hardware.agree(min(frozen, key=losses.__getitem__))
    winner = frozen[name]

    obstacle = hardware.agree(_obstacle(job, recipe, winner))
    if not obstacle:
        from speciesid.training.tuned import Tuning

        tuning = Tuning(job, replace(recipe, backbone=name), hardware)
        if tuning.epochs < min(_LEAST_EPOCHS, sum(phase.epochs for phase in recipe.phases)):
            obstacle = f"the time limit allows only {tuning.epochs:.1f} epochs of fine-tuning"
    if obstacle:
        note(f"Kept frozen {name}, the candidate with the lowest log loss: {obstacle}.")
    else:
        tuned = tuning.train()
        shared = np.intersect1d(tuned.held_out, winner.held_out)
        before, after = (each.judged_on(shared, labels) for each in (winner, tuned))
        paid = after[0] < before[0]
        winner = tuned if paid else winner
        winner.model.config.training["steps"] = tuned.model.config.training["steps"]
        note(
            f"Kept {'fine-tuned' if paid else 'frozen'} {name}: on {len(shared)} held-out photos, "
            f"fine-tuning took log loss from {before[0]:.3f} to {after[0]:.3f} "
            f"and top-1 from {before[1]:.1%} to {after[1]:.1%}."
        )
    winner.model.config.training["reasons"] = reasons
    return winner


def _obstacle(job: Job, recipe: Recipe, best: Trained) -> str | None:
    labels = job.survey.labels
    if best.judged_on(best.held_out, labels)[1] >= _GOOD_ENOUGH:
        return "fine-tuning has too little left to gain"
    if np.median(np.bincount(labels)) < _LEAST_PHOTOS_A_CLASS:
        return f"fine-tuning needs about {_LEAST_PHOTOS_A_CLASS} photos a class"
    if not job.survey.validation(recipe.validation)[best.held_out].any():
        return "there are no validation photos by which to judge fine-tuning"
    return None if recipe.phases else "the recipe has no phases"
