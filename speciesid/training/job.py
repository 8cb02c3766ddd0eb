"""What every way of training is given, and what it gives back."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from speciesid.store.classifier import Floats
from speciesid.store.folder import Model
from speciesid.taxa.taxon import Taxon
from speciesid.training.folds import Labels
from speciesid.training.survey import Survey


@dataclass(frozen=True, kw_only=True)
class Job:
    survey: Survey
    taxa: tuple[Taxon, ...]
    device: str
    scratch: Path
    """A folder that lasts until the model is written."""
    checkpoint: Path
    started: float
    """When a time limit began to run, by `time.monotonic`."""


@dataclass(frozen=True)
class Trained:
    model: Model
    held_out: Labels
    """The survey's photos for which `scores` has probabilities from a model that never saw them."""
    scores: Floats

    def judged_on(self, photos: Labels, labels: Labels) -> tuple[float, float]:
        """Log loss and accuracy on those of `photos` that were held out."""
        rows = np.isin(self.held_out, photos)
        scores, truth = self.scores[rows], labels[self.held_out[rows]]
        loss = -np.log(scores[np.arange(len(truth)), truth].clip(1e-4)).mean()
        return float(loss), float((scores.argmax(axis=1) == truth).mean())
