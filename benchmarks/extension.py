"""Train the birds head without 25 of its classes, and add them back from five photos each.

python benchmarks/extension.py DATA
"""

import random
import sys
import tempfile
from pathlib import Path

import speciesid
from measure import SPECIESID, header, row, run
from speciesid.taxonomy.names import name_key


def main(birds, scratch):
    classes = sorted(name_key(folder.name) for folder in (birds / "valid").iterdir())
    later = set(random.Random(0).sample(classes, 25))
    for folder in birds.glob("*/*/"):
        split = folder.parent.name
        if name_key(folder.name) not in later:
            link = scratch / "old" / split / folder.name
        elif split != "train":
            link = scratch / "new" / split / folder.name
        else:
            continue
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder.absolute())
    before = speciesid.finetune(scratch / "old", scratch / "500", task="birds").test
    extend = ("finetune", scratch / "new", "--task", "birds", "--extend", scratch / "500")
    seconds = run(SPECIESID, *extend, "--out", scratch / "525").seconds
    old, new = (speciesid.evaluate(scratch / "525", scratch / part) for part in ("old", "new"))
    header("Top-1", "Before", "After", "Test photos")
    row("The 500 classes", f"{before.accuracy:.2%}", f"{old.accuracy:.2%}", old.images)
    row("The 25 added", "", f"{new.accuracy:.2%}", new.images)
    print(f"\nAdding them took {seconds:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]) / "birds525", Path(folder))
