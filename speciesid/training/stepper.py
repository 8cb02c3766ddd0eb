"""Gradient steps and validation passes for one phase."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from speciesid.extend.recipe import Phase, Recipe
from speciesid.networks.replay import Replay
from speciesid.training.augment import augment
from speciesid.training.checkpoint import Tensors
from speciesid.training.folds import Labels
from speciesid.training.hardware import Hardware
from speciesid.training.pixels import PixelFile
from speciesid.training.trainee import Trainee


@dataclass(frozen=True)
class Examples:
    pixels: PixelFile
    labels: Labels
    train: Labels
    """Positions in `pixels`, like `valid`."""
    valid: Labels

    def steps_an_epoch(self, recipe: Recipe) -> int:
        return math.ceil(len(self.train) / recipe.batch_size)


class Stepper:
    def __init__(
        self, trainee: Trainee, examples: Examples, recipe: Recipe, phase: Phase, hardware: Hardware
    ) -> None:
        self._trainee, self._examples, self._recipe = trainee, examples, recipe
        self._phase, self._hardware = phase, hardware
        trainee.enter(phase)
        self._optimizer = trainee.optimizer(phase, trainee.network.max_learning_rate)
        half = hardware.precision == torch.float16
        self._scaler = torch.amp.GradScaler(hardware.device.type, enabled=half)
        self._module: nn.Module = trainee
        if hardware.processes > 1:
            self._module = nn.parallel.DistributedDataParallel(trainee)
        self._backward: Callable[[Tensor, Tensor], Tensor] = self._find_gradients
        # A recording would not see what annealing changes.
        if (
            hardware.device.type == "cuda"
            and hardware.processes == 1
            and not trainee.network.annealing
        ):
            self._backward = Replay(self._find_gradients)
        # A frozen backbone gives the same features for the same pixels in every epoch.
        self._features: dict[int, Tensor] | None = {} if trainee.is_backbone_frozen else None

    def batches(self, seed: list[int]) -> Iterator[Labels]:
        """This process's share of each batch of an epoch. The first fills up the last."""
        hardware = self._hardware
        share = max(2, self._recipe.batch_size // hardware.processes)  # Batch norm needs two.
        order = np.random.default_rng(seed).permutation(self._examples.train)
        shape = (self._examples.steps_an_epoch(self._recipe), hardware.processes, share)
        return iter(np.resize(order, shape)[:, hardware.rank])

    def step(self, batch: Labels, rate_scale: float) -> Tensor:
        """Learn from one batch. Gives its loss and accuracy, left on the device."""
        for group in self._optimizer.param_groups:
            group["lr"] = group["peak"] * rate_scale
        labels = torch.from_numpy(self._examples.labels[batch]).to(self._hardware.device)
        if self._recipe.augmentations:
            inputs = augment(self._pixels(batch), self._recipe.augmentations)
        else:
            inputs = self._plain_inputs(batch)
        scores = self._backward(inputs, labels)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        return scores.clone()

    def _find_gradients(self, inputs: Tensor, labels: Tensor) -> Tensor:
        self._optimizer.zero_grad()
        with self._hardware.autocast():
            logits = self._module(inputs)
        loss = cross_entropy(logits, labels, label_smoothing=self._recipe.label_smoothing)
        self._scaler.scale(loss).backward()
        return torch.stack([loss.detach(), (logits.argmax(dim=1) == labels).float().mean()])

    @torch.no_grad()
    def validation_logits(self) -> Tensor:
        self._trainee.eval()
        valid, size = self._examples.valid, self._recipe.batch_size
        with self._hardware.autocast():
            batches = (valid[start : start + size] for start in range(0, len(valid), size))
            logits = torch.cat([self._trainee(self._plain_inputs(batch)) for batch in batches])
        self._trainee.enter(self._phase)
        return logits.cpu()

    def optimizer_tensors(self) -> Tensors:
        state = self._optimizer.state_dict()["state"]
        return {f"{i}.{name}": value for i, each in state.items() for name, value in each.items()}

    def restore_optimizer(self, tensors: Tensors) -> None:
        parameters = [p for group in self._optimizer.param_groups for p in group["params"]]
        if tensors and not any(key.startswith(f"{len(parameters) - 1}.") for key in tensors):
            return  # Moments go by position, and this checkpoint trained fewer layers.
        for key, value in tensors.items():
            position, _, name = key.partition(".")
            parameter = parameters[int(position)]
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            restored = torch.empty_like(parameter).copy_(value) if name != "step" else value
            self._optimizer.state[parameter][name] = restored.to(parameter.device)

    def _pixels(self, batch: Labels) -> Tensor:
        return torch.from_numpy(self._examples.pixels[batch]).to(self._hardware.device)

    def _plain_inputs(self, batch: Labels) -> Tensor:
        if self._features is None:
            return self._pixels(batch)
        # Always the same blocks, so that a resumed run computes the same numbers.
        size, count = self._recipe.batch_size, len(self._examples.labels)
        for block in set((batch // size).tolist()) - self._features.keys():
            with torch.no_grad(), self._hardware.autocast():
                pixels = self._pixels(np.arange(block * size, min(count, (block + 1) * size)))
                self._features[block] = self._trainee.network.backbone_features(pixels)
        return torch.stack([self._features[i // size][i % size] for i in batch.tolist()])
