"""The birds-525 task on folders, as whole commands."""

import json
from pathlib import Path

from measure import SPECIESID, header, row, run, run_api, seconds_for
from parts.inputs import photos_in
from peers.tuned import decode
from speciesid import load
from speciesid.media.prefetch import map_ahead
from speciesid.taxonomy.names import NameIndex

COLUMNS = ("CLI", "API", "Tuned", "Stock", "Against tuned", "Against stock", "Top-1: ours, peers")
OURS = (SPECIESID, "predict", "--format", "jsonl")
API = "for p in speciesid.load(given[0]).predict_many(given[1]): print(p.name)"


def top1(reference, ran):
    taxa = load(reference).taxa
    index, lines = NameIndex(taxa), ran.output.splitlines()
    if lines[0].startswith("{"):
        pairs = [(r["path"], r["candidates"][0]["label"]) for r in map(json.loads, lines)]
    else:
        pairs = [(path, taxa[int(best)].label) for path, best in (x.split("\t") for x in lines)]
    right = [
        label in [taxa[i].label for i in index.find(Path(p).parent.name)] for p, label in pairs
    ]
    return f"{sum(right) / len(right):.1%}"


def race(inputs, title, reference, folder):
    ours = (*OURS, "--task" if isinstance(reference, str) else "--model", reference)
    tuned, stock, photos = inputs.tuned(reference), inputs.stock(reference), photos_in(folder)
    run(*ours, photos[0])  # Both compile once, and that is not timed.
    run(*tuned, photos[0].parent)
    cli, api = run(*ours, folder), run_api(API, reference, folder)
    peers = run(*tuned, folder), run(*stock, folder)
    ratios = (f"{peer.seconds / cli.seconds:.2f}x" for peer in peers)
    scores = ", ".join(top1(reference, each) for each in (cli, *peers))
    row(f"{len(photos):,} {title}", cli, api, *peers, *ratios, scores)


def measure(inputs):
    header("Folder", *COLUMNS)
    race(inputs, "small crops", "birds-525", inputs.crops)
    race(inputs, "field photos", "birds-525", inputs.field)
    race(inputs, "JPEGs of 12 to 16 MP", "birds-525", inputs.large)
    photos = photos_in(inputs.large)
    seconds = seconds_for(lambda: list(map_ahead(decode, photos)))
    size = sum(photo.stat().st_size for photo in photos) / len(photos) / 1e6
    print(
        f"\nDecoding those JPEGs ({size:.1f} MB each) at an eighth of their size: {seconds:.2f} s"
    )
