"""Training a linear head on a frozen backbone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from speciesid import __version__
from speciesid.errors import DataError, SpeciesIdError, some
from speciesid.extend.contracts import Recipe
from speciesid.inference.engine import choose_device
from speciesid.inference.scorer import Embedder
from speciesid.networks.blueprint import Blueprint, architecture_for
from speciesid.progress import say
from speciesid.store.config import Glance, ModelConfig
from speciesid.store.folder import Model
from speciesid.taxa.table import taxa_for
from speciesid.taxa.taxon import Taxon
from speciesid.training.contents import distinct_training_photos
from speciesid.training.dataset import Sample
from speciesid.training.features import extract_features


def train_frozen(
    samples: Sequence[Sample],
    recipe: Recipe,
    table: Sequence[Taxon],
    device: str,
    scratch: Path,
    unreadable: dict[Path, str],
) -> Model:
    """Learn from all but the test photos. The model may point at a file in `scratch`."""
    photos = distinct_training_photos(samples, unreadable)
    _check_enough(Counter(sample.label for sample in photos.values()), unreadable)
    blueprint = _frozen_blueprint(recipe, scratch)
    blueprints = [blueprint]
    if recipe.glance_size:
        if recipe.glance_size >= blueprint.size:
            raise SpeciesIdError(f"The recipe's glance_size must be below {blueprint.size} px.")
        blueprints.append(blueprint.at_size(recipe.glance_size))
    embedders = [Embedder(each, choose_device(device, len(photos))) for each in blueprints]
    features = extract_features({d: s.path for d, s in photos.items()}, embedders, unreadable)

    # Ordered by content, so that renaming files changes neither the folds nor the model.
    digests = sorted(features)
    counts = Counter(photos[digest].label for digest in digests)
    _check_enough(counts, unreadable)
    _report_thin_classes(counts, {sample.label for sample in samples if sample.split != "test"})
    positions = {label: position for position, label in enumerate(sorted(counts))}
    taxa = taxa_for(list(positions), table)
    if table and (unnamed := [t.label for t in taxa if t == Taxon(t.label)]):
        say(f"The taxon table has no row for {some(unnamed)}; these keep their folder's name.")

    from speciesid.training.head import fit_head, glance_threshold  # scikit-learn imports slowly.

    say(f"Fitting a head for {len(counts)} classes.")
    labels = np.array([positions[photos[digest].label] for digest in digests])
    stacked = np.stack([features[digest] for digest in digests], axis=1)
    full, *smaller = (fit_head(each, labels) for each in stacked)
    correct, glance = full.correct, None
    if recipe.glance_size:
        small = smaller[0]
        threshold = glance_threshold(small, full)
        glance = Glance(size=recipe.glance_size, threshold=threshold, calibration=small.calibration)
        correct = np.where(small.held_out.max(axis=1) >= threshold, small.correct, correct)
    training: dict[str, Any] = {
        "speciesid": __version__,
        "recipe": asdict(recipe),
        "engine": embedders[0].engine.name,
        "images": len(labels),
        "head": {"shrinkage": full.shrinkage, "c": full.c},
        "cross_validation": {"accuracy": float(correct.mean()), "images": len(correct)},
    }
    config = ModelConfig(
        weights_sha256=blueprint.own_sha256 or "",
        architecture=blueprint.architecture,
        calibration=full.calibration,
        glance=glance,
        training=training,
        taxa=tuple(taxa),
    )
    return Model(config, full.linear, smaller[0].linear if smaller else None, blueprint.own_weights)


def _frozen_blueprint(recipe: Recipe, scratch: Path) -> Blueprint:
    architecture = architecture_for(recipe)
    if architecture.backbone.weights and not architecture.attention:
        return Blueprint(architecture)
    if not architecture.backbone.weights:
        say(
            f"{recipe.backbone} has no pretrained weights here: it starts from scratch. This "
            "recipe leaves it frozen, so expect poor accuracy. timm's backbones are pretrained."
        )
    import torch

    from speciesid.networks.network import build_network, save_network

    # Some weights are random, so they are drawn once and the model keeps them.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        network = build_network(Blueprint(architecture))
    return save_network(network, architecture, scratch / "network.safetensors")


def _check_enough(counts: Counter[str], unreadable: dict[Path, str]) -> None:
    if sum(count >= 2 for count in counts.values()) < 2:
        found = some(f"{label}: {count}" for label, count in counts.items()) or "none"
        bad = f" Unreadable: {some(unreadable, 3)}." if unreadable else ""
        raise DataError(
            "Training needs at least two classes with two different, readable photos each, "
            f"outside any test folder. Found {found}.{bad}"
        )


def _report_thin_classes(counts: Counter[str], wanted: set[str]) -> None:
    if lost := sorted(wanted - counts.keys()):
        say(f"Left out classes with no usable photo: {some(lost)}.")
    if single := sorted(label for label, count in counts.items() if count == 1):
        say(f"Learnt from one photo, and so not cross-validated: {some(single)}.")
