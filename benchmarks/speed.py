"""Every feature, through the command line and the Python API, beside the stock and tuned peers.

python benchmarks/speed.py DATA [--short] [PART...]

With no parts it runs them all. The last needs a CUDA card. --short leaves out the stock peer on
folders, and with no parts runs the first four.
"""

import compileall
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import speciesid
from parts.inputs import Inputs

SHORT = ("birds", "folders", "networks", "single")
PARTS = (
    *SHORT,
    "server",
    "feed",
    "avx2",
    "teaching",
    "steps",
    "one_core",
    "scaling",
    "visits",
    "gpu",
)


def main(data, *given):
    is_short, parts = "--short" in given, [each for each in given if each != "--short"]
    if not set(parts) <= set(PARTS):
        sys.exit(f"The parts are: {', '.join(PARTS)}")
    # Installing compiles the peers' libraries to bytecode, but not an editable checkout.
    for package in ("speciesid", "plugins"):
        compileall.compile_dir(Path(speciesid.__file__).parent.with_name(package), quiet=2)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPECIESID_CACHE"] = str(Path(scratch, "cache"))
        inputs = Inputs(Path(data).absolute(), Path(scratch), is_short)
        for part in parts or (SHORT if is_short else PARTS):
            import_module(f"parts.{part}").measure(inputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
