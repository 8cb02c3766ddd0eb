"""Timing whole commands, and printing what was measured."""

import platform
import statistics
import subprocess
import sys
import sysconfig
import time
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from speciesid.media.prefetch import cores

PYTHON = sys.executable
SPECIESID = Path(sysconfig.get_path("scripts"), "speciesid")
# A child's peak memory starts from its parent's, so a small process stands in between.
_WATCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(bool(status))
"""


class Ran(NamedTuple):
    seconds: float
    output: str
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.{2 if self.seconds < 10 else 1}f} s"


def run(*command, repeats=1):
    """The run of a command that took the median time."""
    runs = []
    for _ in range(repeats):
        watched = [PYTHON, "-S", "-c", _WATCHER, *command]
        done = subprocess.run(watched, capture_output=True, encoding="utf-8", check=False)
        if done.returncode:
            sys.exit(done.stderr)
        seconds, megabytes = map(float, done.stderr.split()[-2:])
        runs.append(Ran(seconds, done.stdout, megabytes))
    return statistics.median_high(runs)


def run_api(call, *arguments, repeats=1):
    """A whole Python program, in which `call` has `speciesid` and its `arguments` as `given`."""
    program = f"import sys, speciesid\ngiven = sys.argv[1:]\n{call}"
    return run(PYTHON, "-c", program, *arguments, repeats=repeats)


def seconds_for(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def header(*cells):
    """The machine, and then a table's head."""
    import openvino  # After speciesid, which turns its telemetry off.

    core = openvino.Core()
    cpu = core.get_property("CPU", "FULL_DEVICE_NAME")
    abilities = " ".join(core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"))
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "timm", "openvino"))
    print(f"\n{cores()} cores of {cpu} ({abilities}), {platform.system()}, {libraries}")
    table(*cells)
