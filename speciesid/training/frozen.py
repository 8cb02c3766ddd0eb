"""Training a linear head on a frozen backbone."""

from dataclasses import replace
from typing import Any

import numpy as np

from speciesid.errors import SpeciesIdError
from speciesid.extend.recipe import Recipe
from speciesid.inference.engine import choose_device
from speciesid.inference.scorer import Embedder
from speciesid.networks.blueprint import Blueprint, architecture_for
from speciesid.progress import say
from speciesid.store.config import Glance, ModelConfig
from speciesid.store.folder import Model
from speciesid.training.features import extract_features
from speciesid.training.folds import assign_folds
from speciesid.training.head import fit_head, glance_threshold
from speciesid.training.job import Job, Trained

FOLDS = 5


def train_frozen(job: Job, recipe: Recipe) -> Trained:
    survey = job.survey
    folds = assign_folds(survey.labels, survey.groups, FOLDS)
    if not survey.can_hold_out or (folds < 0).all():
        folds[:] = -1
        say(
            "No photo can be held out, since each class is one group or holds altered copies. "
            "The head is therefore neither cross-validated nor calibrated."
        )
    blueprint = _frozen_blueprint(job, recipe)
    blueprints = [blueprint]
    if recipe.glance_size:
        if recipe.glance_size >= blueprint.size:
            raise SpeciesIdError(f"The recipe's glance_size must be below {blueprint.size} px.")
        blueprints.append(blueprint.at_size(recipe.glance_size))
    device = choose_device(job.device, len(survey.photos))
    embedders = [Embedder(each, device) for each in blueprints]
    features = extract_features(survey.photos, embedders)
    full, *smaller = (fit_head(each, survey.labels, folds) for each in features)

    scores, glance = full.held_out, None
    if recipe.glance_size and len(scores):
        small = smaller[0]
        threshold = glance_threshold(small, full)
        glance = Glance(size=recipe.glance_size, threshold=threshold, calibration=small.calibration)
        sure = small.held_out.max(axis=1, keepdims=True) >= threshold
        scores = np.where(sure, small.held_out, scores)
    training: dict[str, Any] = {
        "engine": embedders[0].engine.name,
        "images": len(survey.labels),
        "head": {"shrinkage": full.shrinkage, "c": full.c},
        "held_out": {"method": "Cross-validation"},
    }
    config = ModelConfig(
        weights_sha256=blueprint.own_sha256 or "",
        architecture=blueprint.architecture,
        calibration=full.calibration,
        glance=glance,
        training=training,
        taxa=job.taxa,
    )
    model = Model(config, full.linear, smaller[0].linear if glance else None, blueprint.own_weights)
    return Trained(model, np.flatnonzero(folds >= 0), scores)


def _frozen_blueprint(job: Job, recipe: Recipe) -> Blueprint:
    architecture = architecture_for(recipe)
    if architecture.backbone.weights and not architecture.attention:
        return Blueprint(architecture)
    import torch

    from speciesid.networks.network import build_network, save_network

    # The random weights are drawn once, and the model keeps them.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        network = build_network(Blueprint(architecture))
        if architecture.backbone.weights:
            plain = Blueprint(replace(architecture, attention=None))
            if network.state_dict().keys() == build_network(plain).state_dict().keys():
                return plain
            raise SpeciesIdError(
                f"Attention {recipe.attention!r} changes the pretrained network, which must then "
                f"be trained, and {recipe.name!r} keeps it frozen. Use --recipe finetune."
            )
    say("Frozen random weights give poor accuracy. `--recipe finetune` would train them.")
    return save_network(network, architecture, job.scratch)
