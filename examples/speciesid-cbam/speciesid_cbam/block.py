"""The Convolutional Block Attention Module of Woo et al. 2018, with EfficientNet's activation."""

import torch
from torch import Tensor, nn

# A gate with this bias passes 98%, and still has a gradient.
_OPEN = 4.0


class CBAM(nn.Module):
    def __init__(self, channels: int, squeezed: int, kernel: int) -> None:
        super().__init__()
        self.by_channel = nn.Sequential(
            nn.Linear(channels, squeezed), nn.SiLU(), nn.Linear(squeezed, channels)
        )
        self.by_place = nn.Conv2d(2, 1, kernel, padding=kernel // 2)
        self.peak_share = 1.0
        """1 is CBAM. At 0, the channel gate sees only means, as squeeze-excitation does."""

    def forward(self, x: Tensor) -> Tensor:
        scores = self.by_channel(x.mean((2, 3))) + self.peak_share * self.by_channel(x.amax((2, 3)))
        x = x * scores.sigmoid()[:, :, None, None]
        places = torch.stack([x.mean(1), x.amax(1)], dim=1)
        gated: Tensor = x * self.by_place(places).sigmoid()
        return gated

    def inherit(self, old: nn.Module) -> None:
        """Start out as the squeeze-excitation block: its channel gate, and every place open."""
        for ours, theirs in zip(self.by_channel.parameters(), old.parameters(), strict=True):
            ours.copy_(theirs.view_as(ours))
        nn.init.zeros_(self.by_place.weight)
        nn.init.constant_(self.by_place.get_parameter("bias"), _OPEN)
