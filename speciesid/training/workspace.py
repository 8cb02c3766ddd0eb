"""What every way of training is given besides the data, and what it gives back."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open

from speciesid.models.folder import Model
from speciesid.models.vectors import Floats, Labels
from speciesid.plugin.recipe import Recipe

COPIES_KEY = "copies"


@dataclass(frozen=True)
class Workspace:
    folder: Path
    """Where the model goes."""
    scratch: Path
    """A folder that lasts until the model is written."""
    device: str
    started: float
    """When a time limit began to run, by `time.monotonic`."""

    @property
    def checkpoint(self) -> Path:
        return (real := self.folder.resolve()).with_name(f"{real.name}.checkpoint")

    def unfinished_recipe(self) -> Recipe | None:
        with suppress(KeyError, msgspec.MsgspecError):
            return msgspec.json.decode(self._stopped_run()["recipe"], type=Recipe)
        return None

    def has_coarse_split(self) -> bool:
        """Up to version 0.3.0, thumbnails alone told copies. Such a run must keep its photos."""
        return bool(facts := self._stopped_run()) and COPIES_KEY not in facts

    def _stopped_run(self) -> dict[str, str]:
        """Read without torch. `Checkpoint.read` reports any damage."""
        with suppress(OSError, SafetensorError), safe_open(self.checkpoint, "np") as file:
            return file.metadata() or {}
        return {}


@dataclass(frozen=True)
class Trained:
    model: Model
    """It may point at a file in the scratch folder."""
    method: str
    held_out: Labels
    """The photos for which `scores` has probabilities from a model that never saw them."""
    scores: Floats
    has_checkpoint: bool = False

    def with_facts(self, **facts: Any) -> "Trained":
        return replace(self, model=self.model.with_facts(**facts))

    def judged_on(self, photos: Labels, labels: Labels) -> tuple[float, float]:
        """Log loss and accuracy on those of `photos` that were held out."""
        rows = np.isin(self.held_out, photos)
        scores, truth = self.scores[rows], labels[self.held_out[rows]]
        loss = -np.log(scores[np.arange(len(truth)), truth].clip(1e-4)).mean()
        return float(loss), float((scores.argmax(axis=1) == truth).mean())
