"""What a model costs to run."""

import statistics
import time
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from speciesid.inference.engine import choose_device, open_engine
from speciesid.networks.blueprint import Blueprint
from speciesid.networks.network import build_network
from speciesid.store.folder import Model


@dataclass(frozen=True)
class Cost:
    parameters: int
    multiply_accumulates: int
    latency_ms: float
    """The median for one image through the network, in the engine that `predict` would use."""


def measure_cost(model: Model, device: str) -> Cost:
    blueprint, head = Blueprint.of(model), model.classifier
    network = build_network(blueprint)
    pixels = np.zeros((1, blueprint.size, blueprint.size, 3), np.uint8)
    # The counter does not see inside the fused attention kernel.
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        network(torch.from_numpy(pixels))
    engine = open_engine(blueprint, choose_device(device, 1))
    seconds = []
    for _ in range(25):
        start = time.perf_counter()
        engine.embed(pixels, alone=True)
        seconds.append(time.perf_counter() - start)
    return Cost(
        sum(p.numel() for p in network.parameters()) + head.weight.size + head.bias.size,
        counter.get_total_flops() // 2 + head.weight.size,
        1000 * statistics.median(seconds[5:]),
    )
