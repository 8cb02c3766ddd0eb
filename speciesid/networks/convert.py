"""From a torch network to an OpenVINO graph for one photo at a time."""

import warnings

import openvino as ov
import torch

from speciesid.networks.int8 import quantize_linear_layers
from speciesid.networks.network import Network


class _Looking(torch.nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.network.look(pixels)


def to_openvino(network: Network, size: int, int8: bool) -> ov.Model:
    example = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        # The tracer warns of shapes it turns into constants, which is what is wanted here.
        traced = torch.jit.trace(_Looking(network), example, check_trace=False)
        graph = ov.convert_model(traced, example_input=example, input=[list(example.shape)])
    if int8:
        quantize_linear_layers(graph)
    return graph
