"""Training a network by gradient descent, from a job to a model."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from speciesid.extend.recipe import Recipe
from speciesid.inference.engine import Seen
from speciesid.inference.evidence import softmax
from speciesid.inference.subject import typical_subject_size
from speciesid.networks.blueprint import Blueprint, architecture_for
from speciesid.networks.network import build_network, save_network
from speciesid.progress import say
from speciesid.store.cache import cache_key
from speciesid.store.classifier import Classifier
from speciesid.store.config import Calibration, ModelConfig, Thresholds
from speciesid.store.folder import Model
from speciesid.training.checkpoint import Checkpoint
from speciesid.training.folds import Labels
from speciesid.training.hardware import Hardware
from speciesid.training.head import FittedHead, calibrate, leave_species_out
from speciesid.training.job import Job, Trained
from speciesid.training.loop import Run, plan_steps
from speciesid.training.pixels import decoded_into
from speciesid.training.resuming import has_coarse_split
from speciesid.training.rows import fit_spread
from speciesid.training.schedule import Progress
from speciesid.training.stepper import Examples
from speciesid.training.thresholds import ENOUGH_PHOTOS, Trial, fit_thresholds
from speciesid.training.trainee import Trainee

# Kept back from a time limit: compiling the model, and each photo by which it is judged.
_CLOSING_SECONDS, _SECONDS_A_PHOTO = 12, 0.02
_SAMPLE_A_CLASS = 30


class Tuning:
    """A run made ready: photos decoded, network built, steps fixed or read from a checkpoint."""

    def __init__(self, job: Job, recipe: Recipe, hardware: Hardware) -> None:
        self._job, self._recipe, self._hardware = job, recipe, hardware
        survey = job.survey
        valid = survey.validation(recipe.validation)
        data = cache_key(
            list(survey.photos), survey.classes, survey.labels.tolist(), valid.tolist()
        )
        self._checkpoint = Checkpoint(
            job.checkpoint, data, recipe, has_coarse_split(job.checkpoint)
        )
        saved = hardware.agree(self._checkpoint.read() if hardware.rank == 0 else None)
        self._architecture = architecture_for(recipe)
        photos, size = list(survey.photos.values()), self._architecture.preprocessing.size
        pixels = hardware.stack.enter_context(decoded_into(job.scratch / "pixels", photos, size))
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
        if len(examples.valid) < ENOUGH_PHOTOS:
            say("That is too few validation photos to calibrate the model's confidence.")
        run = Run(self._trainee, examples, self._recipe, hardware, self._checkpoint)
        run.train(progress, self._saved)

        head, thresholds, subject_size = self._judge()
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
            calibration=head.calibration,
            thresholds=thresholds,
            subject_size=subject_size,
            training=training,
            taxa=self._job.taxa,
        )
        model = Model(config, {"classifier": head.classifier}, blueprint.own_weights)
        return Trained(model, examples.valid, head.held_out.scores)

    def _judge(self) -> tuple[FittedHead, Thresholds, float | None]:
        """The head, its thresholds, and the size of the subject."""
        examples, sample = self._examples, self._sample()
        features, maps = self._see(np.concatenate([sample, examples.valid]))
        features, valid = np.vsplit(features, [len(sample)])
        labels, truth = examples.labels[sample], examples.labels[examples.valid]
        weight, bias = (p.detach().cpu().numpy() for p in self._trainee.classifier.parameters())
        spread = fit_spread(features, labels)
        classifier = Classifier(weight, bias, spread).rounded()
        logits, calibration = classifier.logits(valid), Calibration()
        if len(truth) >= ENOUGH_PHOTOS:
            calibration = calibrate(logits, truth, np.ones(len(weight), int))
        known = Trial(
            softmax(logits / calibration.temperature), classifier.familiarity(valid), truth
        )
        head = FittedHead(classifier, calibration, known)

        def without(rows: NDArray[np.bool_], _: Labels) -> Classifier:
            """Training the network again would take too long, so only the head forgets."""
            kept = np.unique(labels[rows])
            return Classifier(
                weight[kept], 0 * bias[kept], replace(spread, centres=spread.centres[kept])
            )

        strangers = leave_species_out(features, labels, head, without)
        if not len(truth):  # A few training photos at least show how near the model's own lie.
            few = slice(None, None, 1 + len(labels) // (ENOUGH_PHOTOS - 1))
            scores = softmax(classifier.logits(features[few]))
            known = Trial(scores, classifier.familiarity(features[few]), labels[few])
        return head, fit_thresholds(self._job.taxa, known, strangers), typical_subject_size(maps)

    def _sample(self) -> Labels:
        """Enough training photos to show where each class lies."""
        train, labels = self._examples.train, self._examples.labels[self._examples.train]
        return np.concatenate([train[labels == c][:_SAMPLE_A_CLASS] for c in np.unique(labels)])

    @torch.no_grad()
    def _see(self, photos: Labels) -> Seen:
        network, size, device = (
            self._trainee.network.eval(),
            self._recipe.batch_size,
            self._hardware.device,
        )
        batches = (self._examples.pixels[photos[i : i + size]] for i in range(0, len(photos), size))
        seen = [[t.cpu() for t in network.look(torch.from_numpy(b).to(device))] for b in batches]
        return Seen(*(torch.cat(parts).numpy() for parts in zip(*seen, strict=True)))

    def _plan(self) -> list[int]:
        deadline = None
        if self._recipe.minutes:
            photos = len(self._job.survey.test) + len(self._sample()) + len(self._examples.valid)
            closing = _CLOSING_SECONDS + _SECONDS_A_PHOTO * photos
            deadline = self._job.started + 60 * self._recipe.minutes - closing
        return plan_steps(self._trainee, self._examples, self._recipe, self._hardware, deadline)
