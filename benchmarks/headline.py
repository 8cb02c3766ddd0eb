"""The birds task beside a stock timm script with the same backbone, weights, head and files.

python benchmarks/headline.py DATA [--short]

--short stops after the single photos.
"""

import compileall
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import save_file

import speciesid
from measure import PYTHON, SPECIESID, header, row, run
from speciesid.extend.registry import registry
from speciesid.networks.blueprint import Blueprint
from speciesid.networks.network import build_network
from speciesid.store.folder import read_model
from speciesid.taxa.names import name_key


def compare(title, ours, stock):
    row(title, f"{ours:.2f} s", f"{stock:.2f} s", f"{stock / ours:.1f}x")


def top1(answers):
    right = [name_key(Path(path).parent.name) == name_key(label) for path, label in answers]
    return f"{sum(right) / len(right):.2%}"


def main(data, scratch):
    # Installing compiles the peer's libraries to bytecode, but not an editable checkout.
    compileall.compile_dir(Path(speciesid.__file__).parent, quiet=1)
    os.environ["SPECIESID_CACHE"] = str(scratch / "cache")
    model = read_model(registry().tasks.get("birds").model)
    own = model.classifier
    parts = {"weight": own.weight, "bias": own.bias, "axes": own.spread.axes}
    head = {f"classifier.{k}": torch.tensor(v) for k, v in (parts | vars(own.whitening)).items()}
    weights = scratch / "stock.safetensors"
    save_file(build_network(Blueprint.of(model)).backbone.state_dict() | head, weights)
    stock = (PYTHON, Path(__file__).with_name("stock_timm.py"), weights)
    ours = (SPECIESID, "predict", "--task", "birds", "--format", "jsonl")
    test = data / "birds525/test"
    crop, large = min(test.rglob("*.jpg")), data / "bats/camera-trap/P1310955.JPG"

    header("", "speciesid", "Stock", "Ratio")
    row("First run after the download", f"{run(*ours, crop)[0]:.1f} s", "", "")
    compare(
        "`--help` against `import torch, timm`",
        run(SPECIESID, "--help", repeats=5)[0],
        run(PYTHON, "-c", "import torch, timm", repeats=3)[0],
    )
    for title, photo in ("One bird photo", crop), ("One 16 MP photo that takes every look", large):
        compare(title, run(*ours, photo, repeats=5)[0], run(*stock, photo, repeats=3)[0])

    if "--short" in sys.argv:
        return

    field = data / "field/listed"
    compare("264 field photos", run(*ours, field)[0], run(*stock, field)[0])
    (seconds, records), (stock_seconds, lines) = run(*ours, test), run(*stock, test)
    records = [json.loads(line) for line in records.splitlines()]
    compare(f"{len(records):,} photos of `birds525/test`", seconds, stock_seconds)
    labels = [taxon.label for taxon in model.config.taxa]
    pairs = (line.split("\t") for line in lines.splitlines())
    row(
        "Top-1 on them",
        top1((record["path"], record["candidates"][0]["label"]) for record in records),
        top1((path, labels[int(position)]) for path, position in pairs),
        "",
    )
    result = speciesid.evaluate(speciesid.load("birds", device="torch-cpu"), test)
    row("Top-1 on them, `--device torch-cpu`", f"{result.accuracy:.2%}", "", "")

    birds = speciesid.load("birds")
    photos = sorted(test.rglob("*.jpg"))[::5]
    birds.predict(large)
    for title, call in (
        ("`predict()`", lambda: [birds.predict(photo) for photo in photos]),
        ("`predict_many()`", lambda: list(birds.predict_many(photos))),
    ):
        start = time.perf_counter()
        call()
        row(f"{title}, a photo", f"{(time.perf_counter() - start) / len(photos):.3f} s", "", "")

    finetune = (SPECIESID, "finetune", data / "butterflies", "--recipe", "quick", "--out")
    for title, out in ("empty cache", scratch / "first"), ("again", scratch / "second"):
        seconds = run(*finetune, out)[0]
        accuracy = read_model(out).config.training["test"]["accuracy"]
        row(f"`quick` on butterflies, {title}", f"{seconds:.1f} s, {accuracy:.1%} test", "", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
