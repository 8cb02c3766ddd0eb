"""How the birds task does on birders' own photos, with a place and without.

python benchmarks/world.py DATA [standard|best] [MODEL]

The shipped model's few weights and its thresholds were fitted on these photos. `speciesid
rebuild-birds` prints the same figures with each country left out.
"""

import sys
from pathlib import Path

import numpy as np

import speciesid
from accuracy import other_things, share
from measure import header, row
from speciesid_birds.rebuild import FIELD

COUNTRIES = {name: place for name, place in FIELD.items() if name.startswith("world/")}


def judged(birds, photos, location):
    """Each answer, with the taxon that its folder names."""
    taxa = {taxon.name: taxon for taxon in birds.taxa}
    found = birds.predict_many(photos, location=location)
    return [(p, taxa[Path(p.path).parent.name]) for p in found]


def figures(pairs):
    top = np.array([p.candidates[0].name == true.name for p, true in pairs])
    sure = np.array([p.candidates[0].probability for p, _ in pairs])
    species = np.array([p.rank == "species" for p, _ in pairs])
    named = np.array([bool(p.name) for p, _ in pairs])
    right = np.array([p.name in (t.name, t.ancestor("genus"), t.family) for p, t in pairs])
    error = np.abs(np.bincount((sure * 15).astype(int).clip(0, 14), sure - top)).sum() / len(top)
    shares = top, species, right[species], named, right[named]
    return [f"{len(top)}", *(f"{each.mean():.1%}" for each in shares), f"{error:.3f}"]


def main(data, quality="standard", model="birds"):
    birds = speciesid.load(model, quality=quality)
    header("", "Photos", "Top-1", "Species", "Right", "Any name", "Right", "Calibration")
    for title, is_placed in (("with a place", True), ("without", False)):
        everything = []
        for name, place in COUNTRIES.items():
            everything += (pairs := judged(birds, data / name, is_placed and place))
            row(f"`{name}`, {title}", *figures(pairs))
        row(f"`world`, {title}", *figures(everything))
        pairs = judged(birds, data / "field", is_placed and FIELD["field-dev/listed"])
        row(f"`field`, {title}", *figures(pairs))
    header("", quality)
    test = speciesid.evaluate(birds, data / "birds525/test")
    row("Top-1, `birds525/test`", f"{test.accuracy:.1%} of {test.images:,}")
    row("Given a species", f"{test.answers.named_species:.1%}")
    row("Of those, right", f"{test.answers.species_precision:.1%}")
    for title, photos in (other_things(data) | {"Trap frames": data / "traps/fixed"}).items():
        row(f"{title} given any name", share([bool(p.name) for p in birds.predict_many(photos)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
