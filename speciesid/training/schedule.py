"""What changes from step to step, and when a phase ends. No tensors here."""

import math
from dataclasses import dataclass, field

from speciesid.extend.recipe import Phase


@dataclass
class Progress:
    """Where a run stands. With the tensors, this is all that a checkpoint keeps."""

    steps: list[int]
    """Each phase's most steps, fixed before the first one."""
    phase: int = 0
    step: int = 0
    best_loss: float | None = None
    stale_epochs: int = 0
    plateau_epochs: int = 0
    plateau_scale: float = 1.0
    history: list[dict[str, float]] = field(default_factory=list)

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

    def next_phase(self) -> "Progress":
        return Progress(self.steps, self.phase + 1, history=self.history)

    def rate_scale(self, phase: Phase) -> float:
        steps = self.steps[self.phase]
        warmup = phase.warmup * steps
        if self.step < warmup:
            return min(1, (self.step + 1) / warmup)
        if phase.schedule != "cosine":
            return self.plateau_scale
        wave = (1 + math.cos(math.pi * (self.step - warmup) / (steps - warmup))) / 2
        return phase.final_rate + (1 - phase.final_rate) * wave
