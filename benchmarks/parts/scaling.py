"""The other features, at a usual size and at ten times that."""

from itertools import product

import numpy as np
from PIL import Image

import speciesid
from measure import SPECIESID, header, row, run, run_api, seconds_for
from parts.inputs import photos_in
from speciesid.data import duplicates

# How many photos are usual, the command, and the call. {0} is a model, {1} photos, {2} an output.
FEATURES = {
    "evaluate": (200, "evaluate {1} --model {0}", "speciesid.evaluate(given[0], given[1])"),
    "explain": (
        8,
        "explain {1} --model {0} -o {2}",
        "from pathlib import Path\nmodel = speciesid.load(given[0])\n"
        "for photo in Path(given[1]).rglob('*.jpg'):\n"
        "    model.explain(photo).overlay.save(given[2] + '.jpg')",
    ),
    "review": (200, "review {1}.csv -o {2}", "speciesid.review(given[1] + '.csv', given[2])"),
    "export --int8": (
        50,
        "export --model {0} --data {1} --int8 -o {2}",
        "speciesid.export(given[0], given[2], int8=True, data=given[1])",
    ),
}


def measure(inputs):
    model, photos = inputs.ca, photos_in(inputs.data / "butterflies")
    run(SPECIESID, "cache", "fill", "--model", model)
    header("", "Photos", "CLI", "API", "Ten times as many: CLI", "API", "Growth")
    for name, (usual, command, call) in FEATURES.items():
        runs = []
        for count in (usual, 10 * usual):
            folder = inputs.links(f"{name[:6]}{count}", photos[:: 1 + len(photos) // count], count)
            if name == "review":
                speciesid.survey(model, folder, f"{folder}.csv")
            words = (word.format(model, folder, f"{folder}-cli") for word in command.split())
            runs += run(SPECIESID, *words), run_api(call, model, folder, f"{folder}-api")
        row(f"`{name}`", usual, *runs, f"{runs[2].seconds / runs[0].seconds:.1f}x")
    pictures = _thumbnails(photos_in(inputs.data / "birds525")[:4000])
    usual, many = (
        seconds_for(lambda part=part: duplicates.similar_pairs(part))
        for part in (pictures[::10], pictures)
    )
    cells = (f"{len(pictures) // 10:,}", "", f"{usual:.2f} s", "", f"{many:.2f} s")
    row("The duplicate check", *cells, f"{many / usual:.1f}x")


def _thumbnails(photos):
    """Ten different parts of each photo."""
    corners = [(x, y, x + 100, y + 100) for x, y in product((0, 62, 124), repeat=2)]
    shape = (duplicates.SIZE,) * 2
    pictures = (Image.open(photo).convert("RGB").resize((224, 224)) for photo in photos)
    parts = [np.array(each.resize(shape, box=box)) for each in pictures for box in (None, *corners)]
    return duplicates.thumbnails(np.stack(parts))
