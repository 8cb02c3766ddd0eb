"""From a torch network to an OpenVINO graph for one photo at a time."""

import warnings
from collections.abc import Callable

import numpy as np
import openvino as ov
import torch

from speciesid.engines.int8 import quantize_linear_layers
from speciesid.media.decode import Pixels
from speciesid.media.synthetic import synthetic_pixels
from speciesid.models.vectors import Floats
from speciesid.nn.network import Network

# As a share of the length of the features. bf16 stays well within it.
_MOST_DRIFT = 0.2


class _WithMaps(torch.nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.network.features_and_maps(pixels)


def to_openvino(network: Network, size: int, int8: bool) -> ov.Model:
    example = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The tracer warns of shapes it turns into constants, which is what is wanted here.
        traced = torch.jit.trace(_WithMaps(network), example, check_trace=False)
        graph = ov.convert_model(traced, example_input=example, input=[list(example.shape)])
    if int8:
        quantize_linear_layers(graph)
    return graph


def check_conversion(network: Network, size: int, run: Callable[[Pixels], Floats]) -> None:
    """Tracing follows one path through the code, and keeps quiet if photos would take another."""
    pixels = synthetic_pixels(1, size)
    with torch.no_grad():
        expected = network(torch.from_numpy(pixels)).numpy()
    if np.linalg.norm(run(pixels) - expected) > _MOST_DRIFT * np.linalg.norm(expected) + 1e-6:
        raise ValueError("compiled, it gives other features. Does it branch on a tensor's values?")
