import platform
import sys
from collections.abc import Iterator
from importlib.metadata import PackageNotFoundError, version

import click

from speciesid import __version__
from speciesid.errors import describe
from speciesid.progress import printable

_LIBRARIES = (
    *("torch", "torchvision", "timm", "openvino", "onnxruntime", "numpy", "pillow"),
    *("huggingface-hub", "pillow-heif", "rawpy", "ray"),
)


@click.command(short_help="Show versions, devices, plugins and the cache's size.")
def doctor() -> None:
    """Show versions, devices, the engine, plugins and the cache's size. Exits 1 on a problem."""
    healthy = True
    for section in (_versions, _devices, _engine, _plugins, _cache):
        print(section.__name__.strip("_").capitalize())
        try:
            lines = list(section())
        except Exception as error:  # A broken install is just when this command is wanted.
            lines = [f"PROBLEM: {describe(error)}"]
        healthy &= not any("PROBLEM" in line for line in lines)
        print(printable("".join(f"  {line}\n" for line in lines)), end="", flush=True)
    sys.exit(0 if healthy else 1)


def _versions() -> Iterator[str]:
    from speciesid.extend.hooks import API_VERSION

    yield f"speciesid {__version__}, plugin API {API_VERSION}"
    yield f"Python {platform.python_version()} on {platform.platform()}"
    for name in _LIBRARIES:
        try:
            yield f"{name} {version(name)}"
        except PackageNotFoundError:
            yield f"{name} is not installed"


def _devices() -> Iterator[str]:
    from speciesid.inference.engine import LARGE_JOB, cores, find_gpu

    yield f"cpu: {cores()} {platform.machine()} cores"
    if not (gpu := find_gpu()):
        yield "No GPU that torch can use"
        return
    import torch

    for number in range(torch.cuda.device_count()):
        yield f"cuda:{number}: {torch.cuda.get_device_name(number)}"
    yield f"--device auto takes {gpu} for training, and for {LARGE_JOB} photos or more"


def _engine() -> Iterator[str]:
    from speciesid.inference.runtime import Runtime

    plain, int8 = Runtime(int8=False), Runtime(int8=True)
    yield f"{plain.name} on {plain.core.get_property('CPU', 'FULL_DEVICE_NAME').strip()}"
    yield f"{int8.name} for backbones that allow 8 bits"


def _plugins() -> Iterator[str]:
    from speciesid.extend.registry import registry

    for plugin in registry().plugins:
        yield f"{plugin.name} ({plugin.distribution} {plugin.version})"
        yield from (f"  PROBLEM: {problem}" for problem in plugin.problems)


def _cache() -> Iterator[str]:
    from huggingface_hub.constants import HF_HUB_CACHE

    from speciesid.store.cache import cache_root, cache_sizes

    sizes = cache_sizes()
    yield f"{sum(sizes.values()) / 1e6:,.1f} MB in {cache_root()}"
    yield from (f"  {part}: {size / 1e6:,.1f} MB" for part, size in sizes.items() if size)
    yield f"Downloaded weights are in {HF_HUB_CACHE}, which other programs share"
