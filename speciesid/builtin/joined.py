"""Two backbones side by side, whose features are joined."""

from dataclasses import replace

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from speciesid.models import hub
from speciesid.plugin.contracts import Backbone, BuildArgs


class Joined(nn.Module):
    """It takes images and weights as `first` does. Each half of its features has unit length."""

    scale: Tensor
    shift: Tensor

    def __init__(self, first: Backbone, second: Backbone, args: BuildArgs) -> None:
        super().__init__()
        assert second.weights
        weights = load_file(hub.fetch(second.weights)[0]) if args.weights else None
        self.first, self.second = first.build(args), second.build(replace(args, weights=weights))
        std, mean = torch.tensor([first.std, first.mean])[..., None, None]
        other_std, other_mean = torch.tensor([second.std, second.mean])[..., None, None]
        self.register_buffer("scale", std / other_std, persistent=False)
        self.register_buffer("shift", (mean - other_mean) / other_std, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        halves = self.second(images * self.scale + self.shift), self.first(images)
        return torch.cat([nn.functional.normalize(half, dim=1) for half in halves], dim=1)
