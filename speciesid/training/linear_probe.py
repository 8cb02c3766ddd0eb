"""Training a head on a frozen backbone."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from speciesid.data.audit import TrainingSet
from speciesid.data.features import extract_features
from speciesid.data.splits import FOLDS, assign_folds
from speciesid.engines import Embedder, choose_device
from speciesid.errors import SpeciesIdError
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.models.config import EarlyExit, EnsembleMember, ModelConfig, TrainingFacts
from speciesid.models.folder import Model
from speciesid.pipeline.subject import typical_subject_size
from speciesid.plugin.recipe import Recipe
from speciesid.progress import log
from speciesid.training.calibration import early_exit_threshold, fit_head, leave_species_out
from speciesid.training.thresholds import fit_thresholds
from speciesid.training.workspace import Trained, Workspace


def linear_probe(data: TrainingSet, recipe: Recipe, space: Workspace) -> Trained:
    folds = assign_folds(data.labels, data.groups, FOLDS)
    if not data.can_hold_out or (folds < 0).all():
        folds[:] = -1
        log.warning(
            "No photo can be held out, since each class is one group or holds altered copies. "
            "The head is therefore neither cross-validated nor calibrated."
        )
    main = frozen_blueprint(recipe, space.scratch)
    if recipe.glance_size and recipe.glance_size >= main.size:
        raise SpeciesIdError(f"The recipe's glance_size must be below {main.size} px.")
    small = [main.at_size(recipe.glance_size)] if recipe.glance_size and (folds >= 0).any() else []
    ensemble = [_ensemble_blueprint(name, main.size) for name in recipe.extra_backbones or ()]
    device = choose_device(space.device, len(data.photos))
    embedders = [Embedder(each, device) for each in (main, *small, *ensemble)]
    embedded = [extract_features(data.photos, each) for each in embedders]
    fitted = [fit_head(each.features, data.labels, folds) for each in embedded]
    (full, *others), (features, maps) = fitted, embedded[0]
    scores, early_exit = full.held_out.scores, None
    if small:
        _, calibration, held_out = others.pop(0)
        threshold = early_exit_threshold(held_out, full.held_out)
        early_exit = EarlyExit(size=small[0].size, threshold=threshold, calibration=calibration)
        sure = held_out.scores.max(axis=1, keepdims=True) >= threshold
        scores = np.where(sure, held_out.scores, scores)
    open_set = leave_species_out(features, data.labels, full)
    config = ModelConfig(
        weights_sha256=main.own_sha256 or "",
        architecture=main.architecture,
        calibration=full.calibration,
        thresholds=fit_thresholds(data.taxa, full.held_out, open_set, full.head),
        locator=data.locator,
        glance=early_exit,
        extras=tuple(
            EnsembleMember(architecture=blueprint.architecture, calibration=each.calibration)
            for blueprint, each in zip(ensemble, others, strict=True)
        ),
        subject_size=typical_subject_size(maps),
        training=TrainingFacts(engine=embedders[0].engine.name, images=len(data.labels)),
        taxa=data.taxa,
    )
    model = Model(config, tuple(each.head for each in fitted), main.own_weights)
    return Trained(model, "Cross-validation", np.flatnonzero(folds >= 0), scores)


def _ensemble_blueprint(backbone: str, size: int) -> Blueprint:
    architecture = architecture_for(Recipe(name="", backbone=backbone, image_size=size))
    if not architecture.backbone.weights:
        raise SpeciesIdError(
            f"An extra backbone needs pretrained weights, and {backbone} has none."
        )
    return Blueprint(architecture)


def frozen_blueprint(recipe: Recipe, scratch: Path) -> Blueprint:
    architecture = architecture_for(recipe)
    if architecture.backbone.weights and not architecture.attention:
        return Blueprint(architecture)
    import torch

    from speciesid.nn.network import build_network, save_network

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
    log.warning("Frozen random weights give poor accuracy. `--recipe finetune` would train them.")
    return save_network(network, architecture, scratch)
