"""The birds-525 task on folders, as whole commands."""

import json
from itertools import chain
from pathlib import Path
from statistics import fmean

from measure import SPECIESID, header, row, run, run_api, seconds_for
from parts.inputs import photos_in
from peers.tuned import decode
from speciesid import load
from speciesid.media.prefetch import map_ahead
from speciesid.models.tasks import classes_by_label

COLUMNS = ("CLI", "API", "Top-1", "Tuned", "Ratio", "Top-1", "Stock", "Ratio", "Top-1")
OURS = (SPECIESID, "predict", "--format", "jsonl")
API = "for p in speciesid.load(given[0]).predict_many(given[1]): print(p.name)"


def top1(reference, ran):
    """Of each photo's first animal, and among the photos of classes that the model has."""
    model, lines = load(reference).model, ran.output.splitlines()
    positions = {taxon.label: position for position, taxon in enumerate(model.config.taxa)}
    if lines[0].startswith("{"):
        named = (record for record in map(json.loads, lines) if record["candidates"])
        pairs = [(r["path"], positions[r["candidates"][0]["label"]]) for r in named]
    else:
        pairs = [(path, int(best)) for path, best in (line.split("\t") for line in lines)]
    truth = classes_by_label(model, {Path(path).parent.name for path, _ in pairs})
    firsts = [(best, truth[Path(path).parent.name]) for path, best in dict(reversed(pairs)).items()]
    return f"{fmean(best in right for best, right in firsts if right):.1%}"


def race(inputs, title, reference, folder):
    ours = (*OURS, "--task" if isinstance(reference, str) else "--model", reference)
    tuned, photos = inputs.tuned(reference), photos_in(folder)
    run(*ours, photos[0])  # Both compile once, and that is not timed.
    run(*tuned, photos[0].parent)
    cli, api = run(*ours, folder), run_api(API, reference, folder)
    peers = [
        run(*tuned, folder),
        *([] if inputs.is_short else [run(*inputs.stock(reference), folder)]),
    ]
    cells = [(peer, f"{peer.seconds / cli.seconds:.2f}x", top1(reference, peer)) for peer in peers]
    row(f"{len(photos):,} {title}", cli, api, top1(reference, cli), *chain(*cells))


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
