"""One photo: as a whole command with a warm cache, and in a live process."""

import os
from unittest.mock import patch

from measure import header, row, run, run_api, seconds_for, table
from parts.folders import OURS
from parts.inputs import photos_in
from peers import stock
from speciesid import load

API = "print(speciesid.load('birds-525').predict(given[0]).name)"


def measure(inputs):
    ours, crops = (*OURS, "--task", "birds-525"), photos_in(inputs.crops)
    header("One photo", "CLI", "API", "Tuned", "Stock", "Against tuned", "Against stock", "Memory")
    photos = {
        "A small crop": crops[0],
        "A 16 MP frame that takes every look": inputs.data / "bats/camera-trap/P1310955.JPG",
    }
    for title, photo in photos.items():
        cli, api = run(*ours, photo, repeats=9), run_api(API, photo, repeats=9)
        peers = [run(*peer("birds-525"), photo, repeats=5) for peer in (inputs.tuned, inputs.stock)]
        ratios = (f"{peer.seconds / cli.seconds:.1f}x" for peer in peers)
        memory = f"{cli.megabytes:.0f} MB; stock {peers[1].megabytes:.0f} MB"
        row(title, cli, api, *peers, *ratios, memory)
    with patch.dict(os.environ, SPECIESID_CACHE=str(inputs.scratch / "empty")):
        print(f"\nThe first run after the download: {run(*ours, crops[0])}")

    table("In a live process, the mean", "`predict()`", "Stock", "Against stock")
    birds, model = load("birds-525"), stock.Model(inputs.stock_weights("birds-525"))
    calls = birds.predict, lambda photo: stock.predict(model, [photo])
    for title, photos in (
        ("Small crops", crops[::8]),
        ("Field photos", photos_in(inputs.field)[::4]),
    ):
        for call in calls:
            call(photos_in(inputs.field)[0])
        own, theirs = (seconds_for(lambda c=c, p=photos: list(map(c, p))) for c in calls)
        times = (f"{1000 * each / len(photos):.0f} ms" for each in (own, theirs))
        row(title, *times, f"{theirs / own:.1f}x")
