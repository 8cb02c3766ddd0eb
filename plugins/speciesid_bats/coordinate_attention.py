"""Coordinate attention (Hou et al. 2021), as Cao et al. 2023 put it into EfficientNet."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

ACTIVATIONS = {"swish": nn.SiLU, "relu": nn.ReLU, "leaky_relu": nn.LeakyReLU, "mish": nn.Mish}
# A gate with this bias passes 98%, and still has a gradient.
_OPEN = 4.0


class CoordinateAttention(nn.Module):
    """Gates each channel by row and by column, from the mean of that row and that column."""

    def __init__(self, channels: int, ratio: int, floor: int, activation: str) -> None:
        super().__init__()
        if activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {', '.join(ACTIVATIONS)}")
        if min(ratio, floor) < 1:
            raise ValueError("ratio and floor must be at least 1")
        squeezed = max(floor, channels // ratio)
        # The paper's 1 x 1 convolutions. As linear layers over strips they train much faster.
        self.squeeze = nn.Linear(channels, squeezed)
        self.norm = nn.BatchNorm1d(squeezed)
        self.activation = ACTIVATIONS[activation]()
        self.row_gate = nn.Linear(squeezed, channels)
        self.column_gate = nn.Linear(squeezed, channels)
        self.locality = nn.Buffer(torch.tensor(1.0), persistent=False)
        """1 is the paper's block. At 0, every row and column sees only the whole map's mean."""
        self.inherited = False

    def forward(self, x: Tensor) -> Tensor:
        # torch is fastest on sums with channels last, and compiled runtimes on pools without.
        tracing = torch.jit.is_tracing()  # type: ignore[attr-defined, no-untyped-call]
        compiling = tracing or torch.compiler.is_exporting()
        grid = x.permute(0, 2, 3, 1)
        height, width = map(int, x.shape[2:])
        if compiling:
            pools = avg_pool2d(x, (1, width)), avg_pool2d(x, (height, 1))
            rows, columns = (pool.flatten(2).transpose(1, 2) for pool in pools)
        else:  # Dividing after the sum keeps the division off the whole map in the backward pass.
            rows, columns = grid.sum(2) / width, grid.sum(1) / height
        strips = torch.cat([rows, columns], dim=1)
        if self.inherited:
            strips = self.locality * strips + (1 - self.locality) * rows.mean(1, keepdim=True)
            self.norm.eval()  # Batch statistics would rescale what the inherited gate expects.
        squeezed = self.squeeze(strips)
        hidden = self.activation(self.norm(squeezed.flatten(0, 1))).view_as(squeezed)
        by_row: Tensor = self.row_gate(hidden[:, :height]).sigmoid()[:, :, None]
        by_column: Tensor = self.column_gate(hidden[:, height:]).sigmoid()[:, None]
        if compiling:
            return x * by_row.permute(0, 3, 1, 2) * by_column.permute(0, 3, 1, 2)
        return (grid * by_row * by_column).permute(0, 3, 1, 2)

    def inherit(self, block: nn.Module, inputs: Tensor) -> None:
        """Start out as a squeeze-excitation block: its weights gate rows, and columns are open."""
        (into, into_bias), (out, out_bias) = (
            (layer.weight.flatten(1), layer.get_parameter("bias"))
            for layer in block.modules()
            if isinstance(layer, nn.Conv2d)
        )
        means = inputs.mean((2, 3))
        hidden = self.activation(means @ into.T + into_bias)
        # Where this block is narrower, it keeps the units that vary the gate most.
        influence = hidden.std(0) * out.norm(dim=0)
        kept = influence.argsort(descending=True)[: self.squeeze.out_features]
        self.squeeze.weight[: len(kept)] = into[kept]
        self.squeeze.bias[: len(kept)] = into_bias[kept]
        self.row_gate.weight.zero_()[:, : len(kept)] = out[:, kept]
        # The bias stands in for the others.
        own = self.row_gate(self.activation(self.squeeze(means)))
        self.row_gate.bias.add_((hidden @ out.T + out_bias - own).mean(0))
        self.column_gate.weight.zero_()
        self.column_gate.bias.fill_(_OPEN)
        self.inherited = True
