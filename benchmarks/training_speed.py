"""Training images a second for EfficientNet-CA at 224 px, beside a stock fp32 PyTorch loop.

The stock loop gets ready-made tensors. speciesid's steps include its augmentation.

python benchmarks/training_speed.py [DEVICE]
"""

import statistics
import sys
import time
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from measure import header, row
from speciesid.networks.blueprint import Blueprint, architecture_for
from speciesid.networks.network import build_network
from speciesid.training.hardware import training_hardware
from speciesid.training.recipes import find_recipe
from speciesid.training.stepper import Examples, Stepper
from speciesid.training.trainee import Trainee

RECIPE = find_recipe("bats-ca")
BATCH = np.arange(RECIPE.batch_size)
PIXELS = np.random.default_rng(0).integers(0, 256, (len(BATCH), 224, 224, 3), np.uint8)


def rate(step):
    seconds = []
    for _ in range(10):
        start = time.perf_counter()
        step().cpu()
        seconds.append(time.perf_counter() - start)
    return len(BATCH) / statistics.median(seconds[2:])


def network():
    return build_network(Blueprint(architecture_for(RECIPE)), RECIPE)


def stock(device):
    model = nn.Sequential(network().backbone, nn.Linear(1280, 7)).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters())
    images = torch.randn(len(BATCH), 3, 224, 224, device=device)

    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), torch.tensor(BATCH % 7, device=device))
        loss.backward()
        optimizer.step()
        return loss

    return rate(step)


def ours(device, phase):
    with training_hardware(device) as hardware:
        trainee = Trainee(network(), 7).to(hardware.device)
        examples = Examples(PIXELS, BATCH % 7, BATCH, BATCH[:0])
        stepper = Stepper(trainee, examples, RECIPE, phase, hardware)
        return rate(lambda: stepper.step(BATCH, 1))


def main(device="cpu"):
    header("", "Images a second", "Ratio")
    baseline, phase = stock(device), RECIPE.phases[0]
    row("Stock loop, every layer", f"{baseline:.1f}", "")
    for title, each in ("every layer", replace(phase, freeze_first=0)), ("`bats-ca`", phase):
        speed = ours(device, each)
        row(f"speciesid, {title}", f"{speed:.1f}", f"{speed / baseline:.1f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
