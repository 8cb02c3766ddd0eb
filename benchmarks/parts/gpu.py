"""Prediction and training on a CUDA card, beside stock PyTorch on the same card."""

import torch

from measure import PYTHON, row, run, seconds_for, table
from parts import steps
from parts.inputs import photos_in
from peers import stock
from speciesid import load
from speciesid.media.prefetch import cores


def measure(inputs):
    if not torch.cuda.is_available():
        print("\nThere is no CUDA card, so the GPU part was not run.")
        return
    print(f"\n{torch.cuda.get_device_name()} and {cores()} cores, torch {torch.__version__}")
    steps.measure(inputs, "cuda")

    table("Birds task", "CLI", "Stock", "Ratio", "Live, a second", "Stock", "Ratio")
    birds, model = (
        load("birds-525", device="cuda"),
        stock.Model(inputs.stock_weights("birds-525"), "cuda"),
    )
    ours = (
        PYTHON,
        "-m",
        "speciesid",
        "predict",
        "--task=birds-525",
        "--device=cuda",
        "--format=jsonl",
    )
    folders = {
        "small crops": inputs.links("gpu-crops", photos_in(inputs.crops), 6000),
        "JPEGs of 12 to 16 MP": inputs.links("gpu-large", photos_in(inputs.large), 1500),
    }
    for title, folder in folders.items():
        photos = photos_in(folder)
        calls = lambda p: list(birds.predict_many(p)), lambda p: stock.predict(model, p, "cuda")
        for call in calls:
            call(photos[:300])
        own, theirs = (seconds_for(lambda c=c, p=photos: c(p)) for c in calls)
        cli, peer = run(*ours, folder), run(*inputs.stock("birds-525"), folder, "cuda")
        rates = (f"{len(photos) / seconds:,.0f}" for seconds in (own, theirs))
        ratios = peer.seconds / cli.seconds, theirs / own
        row(f"{len(photos):,} {title}", cli, peer, f"{ratios[0]:.1f}x", *rates, f"{ratios[1]:.1f}x")
