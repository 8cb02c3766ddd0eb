"""The one training loop: phases, epochs, early stopping and checkpoints."""

import copy
import time
from itertools import islice

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from speciesid.errors import SpeciesIdError
from speciesid.extend.recipe import Phase, Recipe
from speciesid.progress import say, track
from speciesid.training.checkpoint import Checkpoint, Tensors
from speciesid.training.hardware import Hardware
from speciesid.training.schedule import Progress
from speciesid.training.stepper import Examples, Stepper
from speciesid.training.trainee import Trainee

# What the timed steps leave out: checkpoints, and a machine that slows down.
_TIME_MARGIN = 1.1


def plan_steps(
    trainee: Trainee, examples: Examples, recipe: Recipe, hardware: Hardware, deadline: float | None
) -> list[int]:
    """Each phase's steps, cut in proportion if a few timed ones show that they will not fit."""
    epoch = examples.steps_an_epoch(recipe)
    steps = [phase.epochs * epoch for phase in recipe.phases]
    if deadline is None:
        return steps
    # Validating a photo costs about a third of training on it.
    overhead = _TIME_MARGIN * (1 + len(examples.valid) / len(examples.train) / 3)
    seconds = overhead * sum(
        count * _seconds_a_step(trainee, examples, recipe, phase, hardware)
        for count, phase in zip(steps, recipe.phases, strict=True)
    )
    share = hardware.agree(min(1, (deadline - time.monotonic()) / seconds))
    return [max(1, int(share * count)) for count in steps]


def _seconds_a_step(
    trainee: Trainee, examples: Examples, recipe: Recipe, phase: Phase, hardware: Hardware
) -> float:
    stepper = Stepper(copy.deepcopy(trainee), examples, recipe, phase, hardware)
    batch = next(stepper.batches([0]))
    seconds = []
    for _ in range(4):
        start = time.monotonic()
        stepper.step(batch, 0).cpu()
        seconds.append(time.monotonic() - start)
    return float(np.median(seconds[1:]))


class Run:
    """Trains from `progress` on. Each epoch seeds itself, so no generator's state is kept."""

    def __init__(
        self,
        trainee: Trainee,
        examples: Examples,
        recipe: Recipe,
        hardware: Hardware,
        checkpoint: Checkpoint,
    ) -> None:
        self._trainee, self._examples, self._recipe = trainee, examples, recipe
        self._hardware, self._checkpoint = hardware, checkpoint

    def train(self, progress: Progress, saved: dict[str, Tensors]) -> None:
        """Adds to `progress.history`."""
        if saved:
            self._trainee.load_state_dict(saved["model"])
        for phase in self._recipe.phases[progress.phase :]:
            stepper = Stepper(self._trainee, self._examples, self._recipe, phase, self._hardware)
            stepper.restore_optimizer(saved.get("optimizer", {}))
            best = saved.get("best", {})
            while not progress.ended(phase):
                record = self._epoch(stepper, phase, progress)
                if "valid_loss" in record and progress.observe(phase, record["valid_loss"]):
                    best = copy.deepcopy(self._trainee.state_dict()) if phase.keep == "best" else {}
                progress.history.append(record)
                if self._hardware.rank == 0:
                    state = {"model": self._trainee.state_dict(), "best": best}
                    self._checkpoint.write(
                        progress, state | {"optimizer": stepper.optimizer_tensors()}
                    )
                self._report(progress, record)
            if best:
                self._trainee.load_state_dict(best)
            progress, saved = progress.next_phase(), {}
        self._trainee.network.anneal(1)

    def _epoch(self, stepper: Stepper, phase: Phase, progress: Progress) -> dict[str, float]:
        seed = [self._recipe.seed, len(progress.history)]
        torch.manual_seed(int(np.random.default_rng([*seed, self._hardware.rank]).integers(2**62)))
        steps = progress.steps[progress.phase]
        count = min(self._examples.steps_an_epoch(self._recipe), steps - progress.step)
        scores = []
        for batch in track(islice(stepper.batches(seed), count), count, f"Epoch {seed[1] + 1}"):
            self._trainee.network.anneal(self._annealed(progress))
            scores.append(stepper.step(batch, progress.rate_scale(phase)))
            progress.step += 1
        loss, accuracy = torch.stack(scores).mean(dim=0).tolist()
        record = {"phase": progress.phase + 1, "loss": loss, "accuracy": accuracy}
        if len(self._examples.valid):
            self._trainee.network.anneal(1)  # Judge the network as it would be saved.
            logits = stepper.validation_logits()
            labels = torch.from_numpy(self._examples.labels[self._examples.valid])
            record["valid_loss"] = cross_entropy(logits, labels).item()
            record["valid_accuracy"] = (logits.argmax(dim=1) == labels).float().mean().item()
        record = self._hardware.agree(record)
        if not np.isfinite(list(record.values())).all():
            self._checkpoint.path.unlink(missing_ok=True)
            raise SpeciesIdError("Training diverged. Lower the rate with --set learning_rate=...")
        return record

    def _annealed(self, progress: Progress) -> float:
        return (sum(progress.steps[: progress.phase]) + progress.step) / sum(progress.steps)

    def _report(self, progress: Progress, record: dict[str, float]) -> None:
        line = (
            f"Epoch {len(progress.history)} (phase {progress.phase + 1}, step {progress.step}/"
            f"{progress.steps[progress.phase]}): loss {record['loss']:.3f}"
        )
        if "valid_loss" in record:
            line += f", validation loss {record['valid_loss']:.3f}"
            line += f", top-1 {record['valid_accuracy']:.1%}"
        say(line)
