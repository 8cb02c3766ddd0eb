"""Training a network by gradient descent, from a job to a model."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from speciesid.errors import ImageError
from speciesid.extend.recipe import Recipe
from speciesid.images.decode import Pixels
from speciesid.inference.pipeline import map_ahead, try_load
from speciesid.inference.prediction import probabilities
from speciesid.networks.blueprint import Blueprint, architecture_for
from speciesid.networks.network import build_network, save_network
from speciesid.progress import say, track
from speciesid.store.cache import cache_key
from speciesid.store.config import Calibration, ModelConfig
from speciesid.store.folder import Linear, Model
from speciesid.training.checkpoint import Checkpoint
from speciesid.training.features import vanished
from speciesid.training.hardware import Hardware
from speciesid.training.head import calibrate
from speciesid.training.job import Job, Trained
from speciesid.training.loop import Run, plan_steps
from speciesid.training.schedule import Progress
from speciesid.training.stepper import Examples
from speciesid.training.trainee import Trainee

# Kept back from a time limit: compiling the model, and then each test photo.
_CLOSING_SECONDS, _SECONDS_A_TEST_PHOTO = 12, 0.02
_ENOUGH_TO_CALIBRATE = 20


class Tuning:
    """A run made ready: photos decoded, network built, steps fixed or read from a checkpoint."""

    def __init__(self, job: Job, recipe: Recipe, hardware: Hardware) -> None:
        self._job, self._recipe, self._hardware = job, recipe, hardware
        survey = job.survey
        valid = survey.validation(recipe.validation)
        data = cache_key(
            list(survey.photos), survey.classes, survey.labels.tolist(), valid.tolist()
        )
        self._checkpoint = Checkpoint(job.checkpoint, data, recipe)
        saved = hardware.agree(self._checkpoint.read() if hardware.rank == 0 else None)
        self._architecture = architecture_for(recipe)
        pixels = _decode(job, self._architecture.preprocessing.size)
        self._examples = Examples(pixels, survey.labels, *map(np.flatnonzero, (~valid, valid)))

        torch.manual_seed(recipe.seed)
        first = torch.from_numpy(pixels[self._examples.train[:32]])
        network = build_network(Blueprint(self._architecture), recipe, first)
        self._trainee = Trainee(network, len(survey.classes)).to(hardware.device)
        for phase in recipe.phases:  # A phase that cannot run should fail now, not in an hour.
            self._trainee.enter(phase)
        self._progress, self._saved = saved or (Progress(self._plan()), {})

    @property
    def epochs(self) -> float:
        return sum(self._progress.steps) / self._examples.steps_an_epoch(self._recipe)

    def train(self) -> Trained:
        examples, progress, hardware = self._examples, self._progress, self._hardware
        if progress.history:
            say(f"Resuming after epoch {len(progress.history)} from {self._checkpoint.path}.")
        say(
            f"Training {self._recipe.backbone} on {len(examples.train):,} photos for up to "
            f"{round(self.epochs, 1):g} epochs ({hardware.name}); "
            f"{len(examples.valid):,} validate. If this stops, the same command resumes it."
        )
        if len(examples.valid) < _ENOUGH_TO_CALIBRATE:
            say("That is too few validation photos to calibrate the model's confidence.")
        run = Run(self._trainee, examples, self._recipe, hardware, self._checkpoint)
        stepper = run.train(progress, self._saved)

        classes = len(self._job.taxa)
        logits = np.zeros((0, classes), np.float32)
        if len(examples.valid):
            logits = stepper.validation_logits().numpy()
        truth = examples.labels[examples.valid]
        calibration = Calibration()
        if len(truth) >= _ENOUGH_TO_CALIBRATE:
            calibration = calibrate(logits, truth, np.zeros(classes, np.float32)).calibration
        blueprint = save_network(self._trainee.network, self._architecture, self._job.scratch)
        training: dict[str, Any] = {
            "engine": hardware.name,
            "images": len(examples.train),
            "steps": progress.steps,
            "history": progress.history,
            "held_out": {"method": "Validation"},
        }
        config = ModelConfig(
            weights_sha256=blueprint.own_sha256 or "",
            architecture=self._architecture,
            calibration=calibration,
            training=training,
            taxa=self._job.taxa,
        )
        linear = Linear(*(p.detach().cpu().numpy() for p in self._trainee.classifier.parameters()))
        model = Model(config, linear, None, blueprint.own_weights)
        return Trained(model, examples.valid, probabilities(logits, calibration))

    def _plan(self) -> list[int]:
        deadline = None
        if self._recipe.minutes:
            closing = _CLOSING_SECONDS + _SECONDS_A_TEST_PHOTO * len(self._job.survey.test)
            deadline = self._job.started + 60 * self._recipe.minutes - closing
        return plan_steps(self._trainee, self._examples, self._recipe, self._hardware, deadline)


def _decode(job: Job, size: int) -> Pixels:
    """Every photo, decoded once into a file that the system keeps in memory if there is room."""
    paths: list[Path] = list(job.survey.photos.values())
    with (job.scratch / "pixels").open("w+b") as file:
        results = map_ahead(lambda path: try_load(path, size), paths)
        for result, path in zip(track(results, len(paths), "Decoding"), paths, strict=True):
            if isinstance(result, ImageError):
                raise vanished(path, result)
            file.write(result.data)
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=(len(paths), size, size, 3))
