"""Training a head on a frozen backbone."""

from dataclasses import replace
from typing import Any

import numpy as np

from speciesid.errors import SpeciesIdError
from speciesid.extend.recipe import Recipe
from speciesid.inference.embedder import Embedder
from speciesid.inference.engine import choose_device
from speciesid.inference.subject import typical_subject_size
from speciesid.networks.blueprint import Blueprint, architecture_for
from speciesid.progress import say
from speciesid.store.config import Extra, Glance, ModelConfig, extra_name
from speciesid.store.folder import Model
from speciesid.training.features import extract_features
from speciesid.training.folds import FOLDS, assign_folds
from speciesid.training.head import fit_head, glance_threshold, leave_species_out
from speciesid.training.job import Job, Trained
from speciesid.training.thresholds import fit_thresholds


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
    blueprints = {"classifier": blueprint}
    if recipe.glance_size and recipe.glance_size >= blueprint.size:
        raise SpeciesIdError(f"The recipe's glance_size must be below {blueprint.size} px.")
    if recipe.glance_size and (folds >= 0).any():
        blueprints["glance"] = blueprint.at_size(recipe.glance_size)
    extra_names = {extra_name(i): name for i, name in enumerate(recipe.extra_backbones or ())}
    for key, name in extra_names.items():
        plain = Recipe(name=recipe.name, backbone=name, image_size=blueprint.size)
        blueprints[key] = Blueprint(architecture_for(plain))
        if not blueprints[key].architecture.backbone.weights:
            raise SpeciesIdError(
                f"An extra backbone needs pretrained weights, and {name} has none."
            )
    device = choose_device(job.device, len(survey.photos))
    embedders = {name: Embedder(each, device) for name, each in blueprints.items()}
    seen = {name: extract_features(survey.photos, each) for name, each in embedders.items()}
    heads = {name: fit_head(each.features, survey.labels, folds) for name, each in seen.items()}
    full, (features, maps) = heads["classifier"], seen["classifier"]
    strangers = leave_species_out(features, survey.labels, full)

    scores, glance = full.held_out.scores, None
    if small := heads.get("glance"):
        threshold = glance_threshold(small.held_out, full.held_out)
        size = blueprints["glance"].size
        glance = Glance(size=size, threshold=threshold, calibration=small.calibration)
        sure = small.held_out.scores.max(axis=1, keepdims=True) >= threshold
        scores = np.where(sure, small.held_out.scores, scores)
    extras = tuple(
        Extra(architecture=blueprints[key].architecture, calibration=heads[key].calibration)
        for key in extra_names
    )
    training: dict[str, Any] = {
        "engine": embedders["classifier"].engine.name,
        "images": len(survey.labels),
        "held_out": {"method": "Cross-validation"},
    }
    config = ModelConfig(
        weights_sha256=blueprint.own_sha256 or "",
        architecture=blueprint.architecture,
        calibration=full.calibration,
        thresholds=fit_thresholds(job.taxa, full.held_out, strangers),
        glance=glance,
        extras=extras,
        subject_size=typical_subject_size(maps),
        training=training,
        taxa=job.taxa,
    )
    classifiers = {name: head.classifier for name, head in heads.items()}
    model = Model(config, classifiers, blueprint.own_weights)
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
