"""How often the birds-525 task is right, and how often it names what it should not.

python benchmarks/accuracy.py DATA [standard|best] [MODEL]
"""

import csv
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import speciesid
from measure import header, row


def share(hits):
    return f"{np.mean(hits):.2%} of {len(hits):,}"


def made_up_frames():
    """Blank frames in many colours, and noise from coarse to fine."""
    random = np.random.default_rng(1)
    greys = [(level,) * 3 for level in range(0, 256, 17)]
    for colour in [*greys, *random.integers(0, 256, (32, 3)).tolist()]:
        yield Image.new("RGB", (640, 480), tuple(colour))
    for cells in (4, 8, 16, 64, 224, 640) * 8:
        noise = random.integers(0, 256, (cells, cells, 3), np.uint8)
        yield Image.fromarray(noise).resize((640, 480), Image.Resampling.BICUBIC)


def other_things(data):
    return {
        "Bats": data / "bats",
        "Butterflies": data / "butterflies/test",
        "Monkeys": data / "monkeys",
        "Noise and blank frames": made_up_frames(),
    }


def report_field(birds, data):
    with (data / "avilist-2025.csv").open(encoding="utf-8-sig") as file:
        families = {line["Scientific_name"]: line["Family"] for line in csv.DictReader(file)}
    listed, unlisted = (
        [(Path(p.path).parent.name, p) for p in birds.predict_many(data / "field" / part)]
        for part in ("listed", "unlisted")
    )
    row("Top-1, `field/listed`", share([p.candidates[0].name == true for true, p in listed]))
    row("`field/listed` given a species", share([p.rank == "species" for _, p in listed]))
    right = [p.name == true for true, p in listed if p.rank == "species"]
    row("Of those, right", share(right))
    row("`field/unlisted` given a species", share([p.rank == "species" for _, p in unlisted]))
    right = [
        p.name in (true.split()[0], families[true])
        for true, p in listed + unlisted
        if p.rank in ("genus", "family")
    ]
    row("Genus and family answers on `field` that are right", share(right))


def main(data, quality="standard", model="birds-525"):
    birds = speciesid.load(model, quality=quality)
    header("", quality)
    test = speciesid.evaluate(birds, data / "birds525/test")
    row("Top-1, `birds525/test`", f"{test.accuracy:.2%} of {test.images:,}")
    row("Given a name", f"{test.answers.named:.2%}")
    row("Of those, right", f"{test.answers.precision:.2%}")
    row("Calibration error", f"{test.calibration_error:.4f}")
    report_field(birds, data)
    for title, photos in other_things(data).items():
        row(f"{title} given any name", share([bool(p.name) for p in birds.predict_many(photos)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
