"""A network with its classifier, and the parts of it that a phase trains."""

from fnmatch import fnmatchcase

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from speciesid.errors import SpeciesIdError, some
from speciesid.nn.network import Network
from speciesid.plugin.recipe import Phase


class TrainingModule(nn.Module):
    def __init__(self, network: Network, classes: int) -> None:
        super().__init__()
        self.network = network
        self.classifier = nn.Linear(network.width, classes)
        self.to(memory_format=torch.channels_last)
        for module in self.modules():
            if isinstance(module, nn.SiLU):
                module.inplace = False  # In place, autograd has to copy the input first.

    def forward(self, inputs: Tensor) -> Tensor:
        """Logits from pixels, or from the backbone's features if those were computed earlier."""
        features = inputs if inputs.ndim == 2 else self.network.backbone_features(inputs)
        logits: Tensor = self.classifier(self.network.head(features))
        return logits.float()

    @property
    def is_backbone_frozen(self) -> bool:
        return not any(p.requires_grad for p in self.network.backbone.parameters())

    def enter(self, phase: Phase) -> None:
        """Training mode, with the head, the phase's layers and any untrained ones free."""
        self.train()
        backbone = self.network.backbone
        layers = [(n, m) for n, m in backbone.named_modules() if list(m.parameters(recurse=False))]
        free = 0
        for position, (name, layer) in enumerate(layers):
            is_norm = isinstance(layer, _BatchNorm)
            asked = (
                position >= int(phase.freeze_first * len(layers))
                and not (is_norm and phase.freeze_batch_norm)
                and any(fnmatchcase(f"{name}.", f"{pattern}.*") for pattern in phase.unfreeze)
            )
            parameters = list(layer.parameters(recurse=False))
            trains = asked or not self.network.pretrained.issuperset(parameters)
            for parameter in parameters:
                parameter.requires_grad = trains
            free += asked
            if is_norm and not trains:
                layer.eval()
        if self.is_backbone_frozen:
            backbone.eval()
        if phase.unfreeze and not free:
            raise SpeciesIdError(
                f"The recipe unfreezes {some(phase.unfreeze)}, but this backbone's layers are "
                f"{some((name for name, _ in backbone.named_children()), 12)}. "
                "Name others, such as --set 'phases.1.unfreeze=[\"*\"]'."
            )

    def optimizer(self, phase: Phase, backbone_limit: float | None) -> torch.optim.Optimizer:
        """Each group's "peak" is the rate that the schedule scales."""
        backbone = set(self.network.backbone.parameters())
        groups: dict[float, list[nn.Parameter]] = {}
        for parameter in self.parameters():
            if parameter.requires_grad:
                limit = backbone_limit if parameter in backbone else None
                rate = min(phase.learning_rate, limit or phase.learning_rate)
                groups.setdefault(rate, []).append(parameter)
        kind = torch.optim.AdamW if phase.optimizer == "adamw" else torch.optim.Adam
        return kind(
            [{"params": parameters, "peak": rate} for rate, parameters in groups.items()],
            weight_decay=phase.weight_decay,
            fused=True,
        )
