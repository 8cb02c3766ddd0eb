"""Timing whole commands, and printing what was measured."""

import platform
import statistics
import subprocess
import sys
import sysconfig
import time
from importlib.metadata import version
from pathlib import Path

from speciesid.inference.engine import cores

PYTHON = sys.executable
SPECIESID = Path(sysconfig.get_path("scripts"), "speciesid")


def run(*command, repeats=1):
    """The median seconds of a command, and its output."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        seconds.append(time.perf_counter() - start)
        if done.returncode:
            sys.exit(done.stderr)
    return statistics.median(seconds), done.stdout


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    import openvino  # After speciesid, which turns its telemetry off.

    core = openvino.Core()
    cpu = core.get_property("CPU", "FULL_DEVICE_NAME")
    abilities = " ".join(core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"))
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "timm", "openvino"))
    print(f"{cores()} cores of {cpu} ({abilities}), {platform.system()}, {libraries}\n")
    row(*cells)
    row(*["---"] * len(cells))
