"""Training images a second for EfficientNet-CA at 224 px, beside a stock fp32 PyTorch loop.

The stock loop gets ready-made tensors. speciesid's steps include its augmentation.
"""

import statistics
import time
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from measure import row, table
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
    """In groups, since a GPU works on one step while the next is being launched."""
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        scores = [step()]
        scores += [step() for _ in range(19 if scores[0].is_cuda else 1)]
        scores[-1].cpu()
        seconds.append((time.perf_counter() - start) / len(scores))
    return len(BATCH) / statistics.median(seconds[1:])


def network(examples=None):
    return build_network(Blueprint(architecture_for(RECIPE)), RECIPE, examples)


def stock(device):
    model = nn.Sequential(network().backbone, nn.Linear(1280, 7)).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters())
    images = torch.randn(len(BATCH), 3, 224, 224, device=device)
    labels = torch.tensor(BATCH % 7, device=device)

    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return rate(step)


def ours(device, phase, examples):
    with training_hardware(device) as hardware:
        trainee = Trainee(network(examples), 7).to(hardware.device)
        photos = Examples(PIXELS, BATCH % 7, BATCH, BATCH[:0])
        stepper = Stepper(trainee, photos, RECIPE, phase, hardware)
        return rate(lambda: stepper.step(BATCH, 1))


def measure(inputs, device="cpu"):
    table("Training EfficientNet-CA, batch 16", "Images a second", "Against stock")
    baseline, phase = stock(device), RECIPE.phases[0]
    row("Stock loop", f"{baseline:,.1f}", "")
    ways = {
        "Every layer, as `bats-paper` trains": (replace(phase, freeze_first=0), None),
        "As `bats-ca` trains": (phase, torch.from_numpy(PIXELS)),
    }
    for title, way in ways.items():
        speed = ours(device, *way)
        row(title, f"{speed:,.1f}", f"{speed / baseline:.1f}x")
