"""A trainer's state, and the safetensors file that keeps it after each whole epoch."""

import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from speciesid.errors import ModelError, some
from speciesid.files import atomic_file
from speciesid.models.config import Epoch
from speciesid.plugin.recipe import Phase, Recipe
from speciesid.training.workspace import COPIES_KEY


@dataclass
class TrainerState:
    """Where a run stands. With the tensors, this is all that a checkpoint keeps."""

    steps: list[int]
    """Each phase's most steps, fixed before the first one."""
    phase: int = 0
    step: int = 0
    best_loss: float | None = None
    stale_epochs: int = 0
    plateau_epochs: int = 0
    plateau_scale: float = 1.0
    history: list[Epoch] = field(default_factory=list)

    def observe(self, phase: Phase, validation_loss: float) -> bool:
        """Count an epoch towards early stopping and the plateau rule. True if it is the best."""
        if self.best_loss is None or validation_loss < self.best_loss:
            self.best_loss, self.stale_epochs, self.plateau_epochs = validation_loss, 0, 0
            return True
        self.stale_epochs += 1
        self.plateau_epochs += 1
        if phase.schedule == "plateau" and self.plateau_epochs >= phase.plateau_patience:
            self.plateau_scale *= phase.plateau_factor
            self.plateau_epochs = 0
        return False

    def ended(self, phase: Phase) -> bool:
        stopped = phase.patience is not None and self.stale_epochs >= phase.patience
        return stopped or self.step >= self.steps[self.phase]

    def next_phase(self) -> "TrainerState":
        return TrainerState(self.steps, self.phase + 1, history=self.history)

    def summary(self) -> str:
        last = self.history[-1]
        line = (
            f"Epoch {len(self.history)} (phase {self.phase + 1}, step {self.step}/"
            f"{self.steps[self.phase]}): loss {last.loss:.3f}"
        )
        if last.valid_loss is not None:
            line += f", validation loss {last.valid_loss:.3f}, top-1 {last.valid_accuracy:.1%}"
        return line

    def rate_scale(self, phase: Phase) -> float:
        steps = self.steps[self.phase]
        warmup = phase.warmup * steps
        if self.step < warmup:
            return min(1, (self.step + 1) / warmup)
        if phase.schedule != "cosine":
            return self.plateau_scale
        wave = (1 + math.cos(math.pi * (self.step - warmup) / (steps - warmup))) / 2
        return phase.final_rate + (1 - phase.final_rate) * wave


FORMAT_VERSION = 1
# The last two only led to the backbone and the photos, which are compared.
_NOT_COMPARED = ("description", "frozen_candidates", "crop")

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    data: str
    """A hash of the photos, their labels and their split."""
    recipe: Recipe
    coarse_split: bool = False

    def read(self) -> tuple[TrainerState, dict[str, Tensors]] | None:
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, "pt") as file:
                facts = file.metadata() or {}
                if int(facts["format_version"]) > FORMAT_VERSION:
                    raise ModelError(
                        f"{self.path} is from a newer speciesid. Upgrade to resume it."
                    )
                # Compared as recipes, so that a key added later with a default changes nothing.
                recipe = msgspec.json.decode(facts["recipe"], type=Recipe)
                recipe = replace(recipe, **{k: getattr(self.recipe, k) for k in _NOT_COMPARED})
                changed = [k for k, v in asdict(self.recipe).items() if asdict(recipe)[k] != v]
                changed += ["photos or split"] if facts["data"] != self.data else []
                if changed:
                    raise ModelError(
                        f"{self.path} holds an unfinished run that differs in {some(changed)}. "
                        "Run the command that made it, or delete it to start again."
                    )
                groups: dict[str, Tensors] = {}
                for key in file.keys():  # noqa: SIM118
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
                return msgspec.json.decode(facts["progress"], type=TrainerState), groups
        except (KeyError, ValueError, SafetensorError, msgspec.MsgspecError) as error:
            raise ModelError(f"{self.path} is damaged. Delete it to start again.") from error

    def write(self, state: TrainerState, groups: dict[str, Tensors]) -> None:
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        facts = {
            "format_version": str(FORMAT_VERSION),
            "data": self.data,
            "recipe": msgspec.json.encode(self.recipe).decode(),
            "progress": msgspec.json.encode(state).decode(),
        }
        facts |= {} if self.coarse_split else {COPIES_KEY: "detail"}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_file(self.path) as file:
            file.write(save(tensors, facts))


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> Tensors:
    state = optimizer.state_dict()["state"]
    return {f"{i}.{name}": value for i, each in state.items() for name, value in each.items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Tensors) -> None:
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    if tensors and not any(key.startswith(f"{len(parameters) - 1}.") for key in tensors):
        return  # Moments go by position, and this checkpoint trained fewer layers.
    for key, value in tensors.items():
        position, _, name = key.partition(".")
        parameter = parameters[int(position)]
        # The fused optimiser needs each moment laid out in memory as its parameter is.
        restored = torch.empty_like(parameter).copy_(value) if name != "step" else value
        optimizer.state[parameter][name] = restored.to(parameter.device)
