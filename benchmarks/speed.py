"""Every feature, through the command line and the Python API, beside the stock and tuned peers.

python benchmarks/speed.py DATA [PART...]

With no parts it runs them all. The last needs a CUDA card.
"""

import compileall
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import speciesid
from parts.inputs import Inputs

PARTS = (
    "folders",
    "single",
    "avx2",
    "teaching",
    "steps",
    "networks",
    "one_core",
    "scaling",
    "server",
    "gpu",
)


def main(data, *parts):
    if not set(parts) <= set(PARTS):
        sys.exit(f"The parts are: {', '.join(PARTS)}")
    # Installing compiles the peers' libraries to bytecode, but not an editable checkout.
    for package in ("speciesid", "plugins"):
        compileall.compile_dir(Path(speciesid.__file__).parent.with_name(package), quiet=2)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SPECIESID_CACHE"] = str(Path(scratch, "cache"))
        inputs = Inputs(Path(data).absolute(), Path(scratch))
        for part in parts or PARTS:
            import_module(f"parts.{part}").measure(inputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
