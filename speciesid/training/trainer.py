"""The one training loop: phases, epochs, steps, early stopping and checkpoints."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from timeit import repeat

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from speciesid.data.audit import TrainingSet
from speciesid.data.pixels import decoded_into
from speciesid.engines import Embedded
from speciesid.engines.cuda_graph import CudaGraph
from speciesid.errors import SpeciesIdError
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.models.cache import cache_key
from speciesid.models.config import Epoch
from speciesid.models.vectors import Labels
from speciesid.nn.network import build_network
from speciesid.plugin.recipe import Phase, Recipe
from speciesid.progress import log, track
from speciesid.training.augment import augment
from speciesid.training.checkpoint import (
    Checkpoint,
    TrainerState,
    optimizer_tensors,
    restore_optimizer,
)
from speciesid.training.hardware import Hardware
from speciesid.training.module import TrainingModule
from speciesid.training.workspace import Workspace

# What the timed steps leave out: checkpoints, and a machine that slows down.
_TIME_MARGIN = 1.1
# Kept back from a time limit: compiling the model, and each photo by which it is judged.
_CLOSING_SECONDS, _SECONDS_A_PHOTO = 12, 0.02
_SAMPLE_A_CLASS = 30
# Of the side, which makes a third of the work.
_SMALL, _LEAST_SMALL = 0.57, 96


class Trainer:
    """Made ready: photos decoded, network built, steps fixed or read from a checkpoint."""

    def __init__(
        self, data: TrainingSet, recipe: Recipe, space: Workspace, hardware: Hardware
    ) -> None:
        self._recipe, self._labels, self.hardware = recipe, data.labels, hardware
        valid = data.validation(recipe.validation)
        self.train, self.valid = np.flatnonzero(~valid), np.flatnonzero(valid)
        self._steps_an_epoch = math.ceil(len(self.train) / recipe.batch_size)
        key = cache_key(list(data.photos), data.classes, data.labels.tolist(), valid.tolist())
        self._checkpoint = Checkpoint(space.checkpoint, key, recipe, space.has_coarse_split())
        saved = hardware.agree(self._checkpoint.read() if hardware.rank == 0 else None)
        self.architecture = architecture_for(recipe)
        photos, size = list(data.photos.values()), self.architecture.preprocessing.size
        self._pixels = hardware.stack.enter_context(
            decoded_into(space.scratch / "pixels", photos, size)
        )
        torch.manual_seed(recipe.seed)
        first = torch.from_numpy(self._pixels[self.train[:32]])
        network = build_network(Blueprint(self.architecture), recipe, first)
        self.module = TrainingModule(network, len(data.classes)).to(hardware.device)
        for phase in recipe.phases:  # A phase that cannot run should fail now, not in an hour.
            self.module.enter(phase)
        self.state, self._saved = saved or (TrainerState(self._plan(space, len(data.test))), {})

    @property
    def epochs(self) -> float:
        return sum(self.state.steps) / self._steps_an_epoch

    @cached_property
    def _small_size(self) -> int | None:
        """None for a network that takes one size only, or a card, which replays one."""
        size = 32 * round(_SMALL * self.architecture.preprocessing.size / 32)
        if self.hardware.device.type != "cpu" or size < _LEAST_SMALL:
            return None
        try:
            with torch.no_grad():
                copy.deepcopy(self.module).eval()(torch.zeros(1, size, size, 3))
        except Exception:  # Each library refuses in its own way.
            return None
        return size

    def sample(self) -> Labels:
        """Enough training photos to show where each class lies."""
        labels = self._labels[self.train]
        return np.concatenate(
            [self.train[labels == c][:_SAMPLE_A_CLASS] for c in np.unique(labels)]
        )

    def fit(self) -> None:
        """Trains from its state on. Each epoch seeds itself, so no generator's state is kept."""
        if done := len(self.state.history):
            log.info(f"Resuming after epoch {done} from {self._checkpoint.path}.")
        log.info(
            f"Training {self._recipe.backbone} on {len(self.train):,} photos for up to "
            f"{round(self.epochs, 1):g} epochs ({self.hardware.name}); "
            f"{len(self.valid):,} validate. If this stops, the same command resumes it."
        )
        if self._saved:
            self.module.load_state_dict(self._saved["model"])
        for phase in self._recipe.phases[self.state.phase :]:
            self.enter(phase)
            restore_optimizer(self._optimizer, self._saved.get("optimizer", {}))
            best = self._saved.get("best", {})
            while not self.state.ended(phase):
                epoch = self._epoch(phase)
                if epoch.valid_loss is not None and self.state.observe(phase, epoch.valid_loss):
                    best = copy.deepcopy(self.module.state_dict()) if phase.keep == "best" else {}
                self.state.history.append(epoch)
                if self.hardware.rank == 0:
                    moments = optimizer_tensors(self._optimizer)
                    tensors = {
                        "model": self.module.state_dict(),
                        "best": best,
                        "optimizer": moments,
                    }
                    self._checkpoint.write(self.state, tensors)
                log.info(self.state.summary())
            if best:
                self.module.load_state_dict(best)
            self.state, self._saved = self.state.next_phase(), {}
        self._leave()
        self.module.network.anneal(1)

    @torch.no_grad()
    def embed(self, photos: Labels) -> Embedded:
        run = self.module.network.eval().features_and_maps
        parts = [[each.cpu() for each in run(self._on_device(b))] for b in self._blocks(photos)]
        return Embedded(*(torch.cat(each).numpy() for each in zip(*parts, strict=True)))

    def _plan(self, space: Workspace, test_photos: int) -> list[int]:
        """Each phase's steps, cut in proportion if a few timed ones show that they will not fit."""
        phases, minutes = self._recipe.phases, self._recipe.minutes
        steps = [phase.epochs * self._steps_an_epoch for phase in phases]
        if not minutes:
            return steps
        photos = test_photos + len(self.sample()) + len(self.valid)
        deadline = space.started + 60 * minutes - _CLOSING_SECONDS - _SECONDS_A_PHOTO * photos
        # Validating a photo costs about a third of training on it.
        overhead = _TIME_MARGIN * (1 + len(self.valid) / len(self.train) / 3)
        seconds = overhead * np.dot(steps, list(map(self._seconds_a_step, phases)))
        share = self.hardware.agree(min(1, (deadline - time.monotonic()) / seconds))
        return [max(1, int(share * count)) for count in steps]

    def _seconds_a_step(self, phase: Phase) -> float:
        trial = copy.copy(self)
        trial.module = copy.deepcopy(self.module)
        trial.enter(phase)
        batch = next(self._batches([0]))
        seconds = repeat(lambda: trial.step(batch, 0).cpu(), repeat=4, number=1)
        trial._leave()
        return float(np.median(seconds[1:]))

    def enter(self, phase: Phase) -> None:
        module, hardware = self.module, self.hardware
        module.enter(phase)
        self._optimizer = module.optimizer(phase, module.network.max_learning_rate)
        half = hardware.precision == torch.float16
        self._scaler = torch.amp.GradScaler(hardware.device.type, enabled=half)
        alone = hardware.processes == 1
        self._forward = module if alone else nn.parallel.DistributedDataParallel(module)
        self._backward: Callable[[Tensor, Tensor], Tensor] = self._find_gradients
        if hardware.device.type == "cuda" and alone and module.network.can_replay:
            self._backward = CudaGraph(self._find_gradients)
        # A frozen backbone gives the same features for the same pixels in every epoch.
        self._features: dict[int, Tensor] | None = {} if module.is_backbone_frozen else None

    def _leave(self) -> None:
        """Free a phase's memory now. It is held in a cycle, which is seldom collected."""
        for name in "_optimizer", "_forward", "_backward", "_features":
            vars(self).pop(name, None)

    def _epoch(self, phase: Phase) -> Epoch:
        state, network = self.state, self.module.network
        seed = [self._recipe.seed, len(state.history)]
        torch.manual_seed(int(np.random.default_rng([*seed, self.hardware.rank]).integers(2**62)))
        count = min(self._steps_an_epoch, state.steps[state.phase] - state.step)
        scores = []
        for batch in track(islice(self._batches(seed), count), count, f"Epoch {seed[1] + 1}"):
            network.anneal((sum(state.steps[: state.phase]) + state.step) / sum(state.steps))
            is_small = state.step < phase.small_first * state.steps[state.phase]
            scores.append(self.step(batch, state.rate_scale(phase), is_small))
            state.step += 1
        values = torch.stack(scores).mean(dim=0).tolist()
        if len(self.valid):
            network.anneal(1)  # Judge the network as it would be saved.
            values += self._validate()
            self.module.enter(phase)
        if not np.isfinite(values := self.hardware.agree(values)).all():
            self._checkpoint.path.unlink(missing_ok=True)
            raise SpeciesIdError("Training diverged. Lower the rate with --set learning_rate=...")
        return Epoch(state.phase + 1, *values)

    def _batches(self, seed: list[int]) -> Iterator[Labels]:
        """This process's share of each batch of an epoch. The first fills up the last."""
        processes, rank = self.hardware.processes, self.hardware.rank
        share = max(2, self._recipe.batch_size // processes)  # Batch norm needs two.
        order = np.random.default_rng(seed).permutation(self.train)
        return iter(np.resize(order, (self._steps_an_epoch, processes, share))[:, rank])

    def step(self, batch: Labels, rate_scale: float, is_small: bool = False) -> Tensor:
        """Learn from one batch. Gives its loss and accuracy, left on the device."""
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * rate_scale
        labels = torch.from_numpy(self._labels[batch]).to(self.hardware.device)
        if self._recipe.augmentations:
            size = self._small_size if is_small else None
            inputs = augment(self._on_device(batch), self._recipe.augmentations, size)
        else:
            inputs = self._plain_inputs(batch)
        scores = self._backward(inputs, labels)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return scores.clone()

    def _find_gradients(self, inputs: Tensor, labels: Tensor) -> Tensor:
        self._optimizer.zero_grad()
        with self.hardware.autocast():
            logits = self._forward(inputs)
        loss = cross_entropy(logits, labels, label_smoothing=self._recipe.label_smoothing)
        self._scaler.scale(loss).backward()
        return torch.stack([loss.detach(), (logits.argmax(dim=1) == labels).float().mean()])

    @torch.no_grad()
    def _validate(self) -> list[float]:
        """Loss and accuracy."""
        self.module.eval()
        with self.hardware.autocast():
            batches = map(self._plain_inputs, self._blocks(self.valid))
            logits = torch.cat(list(map(self.module, batches))).cpu()
        labels = torch.from_numpy(self._labels[self.valid])
        right = logits.argmax(dim=1) == labels
        return [cross_entropy(logits, labels).item(), right.float().mean().item()]

    def _blocks(self, photos: Labels) -> list[Labels]:
        return np.split(
            photos, range(self._recipe.batch_size, len(photos), self._recipe.batch_size)
        )

    def _on_device(self, batch: Labels) -> Tensor:
        return torch.from_numpy(self._pixels[batch]).to(self.hardware.device)

    def _plain_inputs(self, batch: Labels) -> Tensor:
        if self._features is None:
            return self._on_device(batch)
        # Always the same blocks, so that a resumed run computes the same numbers.
        size, count = self._recipe.batch_size, len(self._labels)
        for block in set((batch // size).tolist()) - self._features.keys():
            with torch.no_grad(), self.hardware.autocast():
                pixels = self._on_device(np.arange(block * size, min(count, (block + 1) * size)))
                self._features[block] = self.module.network.backbone_features(pixels)
        return torch.stack([self._features[i // size][i % size] for i in batch.tolist()])
