"""How well it learns from names, boxes and corrections, and how true its held-out score is.

python benchmarks/teaching.py DATA [PART...]
"""

import csv
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import speciesid
from measure import header, row

BUTTERFLIES = {
    "Battus philenor": "Pipevine Swallowtail",
    "Danaus plexippus": "Monarch",
    "Limenitis archippus": "Viceroy",
    "Papilio glaucus": "Eastern Tiger Swallowtail",
    "Papilio polyxenes": "Black Swallowtail",
    "Papilio troilus": "Spicebush Swallowtail",
}
MONARCH, VICEROY = "Danaus plexippus", "Limenitis archippus"


def splits(data, name):
    """Training and test photos, with no boxes. Of trap frames, each class's last 40% are tested."""
    if name == "cub":
        files, sides = (
            [line.split()[1] for line in (data / "cub" / table).read_text().splitlines()]
            for table in ("images.txt", "train_test_split.txt")
        )
        pairs = list(zip((data / "cub/images" / file for file in files), sides, strict=True))
        return [[path for path, side in pairs if side == wanted] for wanted in "10"]
    if name == "butterflies":
        return [sorted((data / name / part).glob("*/*")) for part in ("train", "test")]
    classes = [sorted(folder.iterdir()) for folder in sorted((data / name).iterdir())]
    early = [path for paths in classes for path in paths[: round(0.6 * len(paths))]]
    return early, [path for paths in classes for path in paths if path not in early]


def table(photos, scratch):
    with tempfile.NamedTemporaryFile("w", suffix=".csv", dir=scratch, delete=False) as file:
        csv.writer(file).writerows([("path", "label"), *((p, p.parent.name) for p in photos)])
    return file.name


def learn(photos, scratch, **options):
    data = photos if isinstance(photos, Path) or not photos else table(photos, scratch)
    return speciesid.finetune(data, tempfile.mkdtemp(dir=scratch), **options)


def quick(data, scratch):
    header(
        "`quick`", "Seconds", "Chose", "Held out", "Test", "B0", "DINOv2-S", "DINOv2-B", "SigLIP 2"
    )
    for name in ("butterflies", "cub", "traps/fixed"):
        train, test = splits(data, name)
        start = time.monotonic()
        result = learn(train, scratch, recipe="quick")
        seconds, config = time.monotonic() - start, speciesid.load(result.folder).model.config
        singles = [
            learn(train, scratch, recipe="quick", settings={"backbone": backbone, "crop": "no"})
            for backbone in ("efficientnet_b0", "dinov2-s", "dinov2-b", "siglip2-b")
        ]
        scores = [speciesid.evaluate(r.folder, table(test, scratch)) for r in (result, *singles)]
        chose = config.architecture.backbone.name + ", cropped" * bool(config.locator)
        shares = [result.held_out_accuracy, *(score.accuracy for score in scores)]
        row(f"`{name}`", f"{seconds:.0f}", chose, *(f"{each:.1%}" for each in shares))


def boxes(data, scratch):
    header("`cub`, trained on its boxes", "Top-1")
    result = learn(data / "cub", scratch, recipe="quick")
    row("Tested on boxes", f"{result.test.accuracy:.1%}")
    whole = speciesid.evaluate(result.folder, table(splits(data, "cub")[1], scratch))
    row("Tested on whole photos", f"{whole.accuracy:.1%}")


def names(data, scratch):
    header("From", "Top-1", "Given a species", "Right")
    train, test = splits(data, "butterflies")
    both = [f"{common} ({name})" for name, common in BUTTERFLIES.items()]
    few = [p for i, p in enumerate(train) if i % 20 == 0 and p.parent.name.startswith("Papilio")]
    cases = {
        "Both names": ([], both, ()),
        "Scientific names": ([], list(BUTTERFLIES), ()),
        "Both names, measured on 114 photos": ([], both, table(train[::5], scratch)),
        f"Both names, and {len(few)} photos of three species": (few, both, ()),
        "Both names, and all the photos": (train, both, ()),
    }
    for title, (photos, listed, field) in cases.items():
        model = learn(photos, scratch, names=listed, thresholds_from=field).folder
        score = speciesid.evaluate(model, table(test, scratch))
        shares = score.accuracy, score.answers.named_species, score.answers.species_precision
        row(title, *("" if each is None else f"{each:.1%}" for each in shares))
    portraits = sorted((data / "bats/portraits").iterdir())
    bats = speciesid.load(learn([], scratch, names=[path.stem for path in portraits]).folder)
    named = [p for p in bats.predict_many(portraits) if p.name]
    row("Bats, by scientific names", "", f"{len(named)} of {len(portraits)}", "")


def corrections(data, scratch):
    header("`birds`", "Top-1 on `cub`", "Top-1 on `world`")
    train, test = splits(data, "cub")
    for title, model in (
        ("As shipped", "birds"),
        ("Taught", learn(train, scratch, extend="birds").folder),
    ):
        scores = (
            speciesid.evaluate(model, table(test, scratch)),
            speciesid.evaluate(model, *(data / "world").iterdir()),
        )
        row(title, *(f"{score.accuracy:.1%}" for score in scores))


def mimic(data, scratch):
    header("Five species, and", "Monarchs right", "Viceroys right", "At risk")
    train, test = splits(data, "butterflies")
    viceroys = [path for path in train if path.parent.name == VICEROY]
    five = learn([path for path in train if path not in viceroys], scratch, recipe="quick").folder
    test = table([path for path in test if path.parent.name in (MONARCH, VICEROY)], scratch)
    for some in (viceroys[:5], viceroys[5:10], viceroys[10:15], viceroys):
        result = learn(some, scratch, extend=five)
        scores = speciesid.evaluate(result.folder, test).per_class
        right = (f"{s.recall * s.images:.0f} of {s.images}" for s in scores.values())
        row(f"{len(some)} Viceroys", *right, ", ".join(result.at_risk))


def strangers(data, scratch):
    header("Each species left out", "Its photos named", "Others named rightly", "Of right guesses")
    for name in ("butterflies", "cub"):
        (train, test), counts = splits(data, name), []
        for label in sorted({path.parent.name for path in train}):
            kept = [path for path in train if path.parent.name != label]
            model = speciesid.load(learn(kept, scratch, recipe="quick").folder)
            for path, p in zip(test, model.predict_many(test), strict=True):
                own, is_named = path.parent.name, bool(p.name)
                counts.append((own == label, is_named, p.candidates[0].label == own))
        out, named, right = np.array(counts).T
        shares = named[out], (named & right)[~out], named[right]
        row(f"`{name}`", *(f"{each.mean():.1%}" for each in shares))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quick, boxes, names, corrections, mimic, strangers)}
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:] or parts:
            parts[name](Path(sys.argv[1]).absolute(), Path(folder))
