"""From pixels to class probabilities on one device: a glance, then a full look if unsure."""

import numpy as np

from speciesid.errors import ModelError
from speciesid.images.decode import Pixels, shrink
from speciesid.inference.engine import open_engine
from speciesid.inference.pipeline import map_ahead
from speciesid.inference.prediction import probabilities
from speciesid.networks.blueprint import Blueprint
from speciesid.store.config import Calibration
from speciesid.store.folder import Floats, Linear, Model


class Embedder:
    """A network at one size, which shrinks larger pixels to fit."""

    def __init__(self, blueprint: Blueprint, device: str) -> None:
        self.blueprint = blueprint
        self.engine = open_engine(blueprint, device)

    def features(self, pixels: Pixels, alone: bool = False) -> Floats:
        batch = np.stack([shrink(photo, self.blueprint.size) for photo in pixels])
        features = self.engine.embed(batch, alone)
        if not np.isfinite(features).all():
            raise ModelError(
                f"The network gave values that are not numbers on {self.engine.name}. "
                "Try --device torch-cpu; if that fails too, its weights are damaged."
            )
        return features


class Scorer:
    def __init__(self, model: Model, device: str) -> None:
        config, blueprint = model.config, Blueprint.of(model)
        # Each look with its classifier, and the probability at which its answer stands.
        self._looks: list[tuple[Embedder, Linear, Calibration, float]] = []
        if config.glance and model.glance:
            small = Embedder(blueprint.at_size(config.glance.size), device)
            glance = config.glance
            self._looks.append((small, model.glance, glance.calibration, glance.threshold))
        full = Embedder(blueprint, device)
        self._looks.append((full, model.classifier, config.calibration, 0))
        self._classes = len(config.taxa)
        self.size = blueprint.size
        self.batch_size = full.engine.batch_size

    def prepare(self, alone: bool) -> None:
        """Load the looks side by side, which takes little longer than loading one."""
        list(map_ahead(lambda look: look[0].engine.prepare(alone), self._looks))

    def scores(self, pixels: Pixels, alone: bool = False) -> Floats:
        scores = np.zeros((len(pixels), self._classes), np.float32)
        unsure = np.ones(len(pixels), bool)
        for embedder, classifier, calibration, threshold in self._looks:
            if not unsure.any():
                break
            features = embedder.features(pixels[unsure], alone)
            if features.shape[1] != classifier.weight.shape[1]:
                raise ModelError(
                    "The model's classifier does not fit its backbone. Restore its config.json, "
                    "or install the version of the backbone's plugin that it was trained with."
                )
            scores[unsure] = probabilities(classifier.logits(features), calibration)
            unsure &= scores.max(axis=1) < threshold
        return scores
