"""Test accuracy and whole-command time of recipes on the butterflies, each from an empty cache.

python benchmarks/recipes.py DATA [RUN...] [--seeds N]
"""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import fmean

from measure import SPECIESID, header, row, run
from speciesid.models.folder import read_model

RUNS = {
    "bats-ca": ("--recipe", "bats-ca"),
    "auto": ("--recipe", "auto"),
    "bats-se": ("--recipe", "bats-ca", "--attention", "se"),
    "bats-paper": ("--recipe", "bats-paper", "--minutes", "5"),
}


def train(data, options, seed):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPECIESID_CACHE"] = scratch
        out = Path(scratch, "model")
        ran = run(SPECIESID, "finetune", data, *options, "--seed", str(seed), "--out", out)
        facts = read_model(out).config.training
    return facts.test.accuracy, ran.seconds, len(facts.history)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("runs", nargs="*", default=list(RUNS))
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    header("", "Seed", "Test top-1", "Time", "Epochs in the kept model")
    for name in arguments.runs:
        results = []
        for seed in range(arguments.seeds):
            results.append(train(arguments.data / "butterflies", RUNS[name], seed))
            row(name, seed, "{:.2%} | {:.0f} s | {}".format(*results[-1]))
        means = map(fmean, zip(*results, strict=True))
        row(name, "mean", "{:.2%} | {:.0f} s | {:.0f}".format(*means))


if __name__ == "__main__":
    main()
