"""Training images a second for EfficientNet-CA at 224 px, beside a stock fp32 PyTorch loop.

The stock loop gets ready-made tensors. speciesid's steps include its augmentation.
"""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

from measure import row, table
from speciesid.data.prepare import prepare
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.nn.network import build_network
from speciesid.training.hardware import training_hardware
from speciesid.training.recipes import find_recipe
from speciesid.training.trainer import Trainer
from speciesid.training.workspace import Workspace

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


def stock(device):
    network = build_network(Blueprint(architecture_for(RECIPE)), RECIPE)
    model = nn.Sequential(network.backbone, nn.Linear(1280, 7)).to(device).train()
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


def ours(device, recipe, scratch):
    for number, pixels in enumerate(PIXELS):
        (folder := scratch / "photos" / str(number % 7)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")
    data = prepare([scratch / "photos"], scratch, None, None)
    with training_hardware(device) as hardware:
        trainer = Trainer(data, recipe, Workspace(scratch / "model", scratch, device, 0), hardware)
        trainer.enter(recipe.phases[0])
        return rate(lambda: trainer.step(BATCH, 1))


def measure(inputs, device="cpu"):
    table("Training EfficientNet-CA, batch 16", "Images a second", "Against stock")
    baseline = stock(device)
    row("Stock loop", f"{baseline:,.1f}", "")
    ways = {
        "Every layer, as `bats-paper` trains": replace(RECIPE, pretrained=False),
        "As `bats-ca` trains": RECIPE,
    }
    for title, recipe in ways.items():
        with tempfile.TemporaryDirectory() as scratch:
            speed = ours(device, replace(recipe, minutes=None), Path(scratch))
        row(title, f"{speed:,.1f}", f"{speed / baseline:.1f}x")
