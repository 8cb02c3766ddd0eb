"""The commands that tell what is installed, and that look after the cache."""

import csv
import platform
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from speciesid import __version__
from speciesid.cli.options import (
    Language,
    ModelRef,
    QualityName,
    Settings,
    TaskName,
    Text,
    Texts,
    flag,
    open_model,
    option,
    parse_settings,
)
from speciesid.errors import SpeciesIdError, describe, some
from speciesid.progress import log, printable

if TYPE_CHECKING:
    from speciesid.catalogue import Species

_LIBRARIES = (
    *("torch", "torchvision", "timm", "openvino", "onnxruntime", "numpy", "pillow"),
    *("huggingface-hub", "pillow-heif", "rawpy", "ray"),
)


def tasks() -> None:
    """List the tasks that --task accepts."""
    from speciesid.models.installed import installed_tasks
    from speciesid.plugin.registry import registry

    about = {
        name: task.description + ("" if task.model or task.archive else " No model: train one.")
        for name, task in registry().tasks.items.items()
    }
    about |= {name: f"Your model, installed in {at}" for name, at in installed_tasks().items()}
    for name, text in sorted(about.items()):
        print(printable(f"{name}\n  {text.strip()}".rstrip()))
    if broken := [plugin.name for plugin in registry().plugins if plugin.problems]:
        log.warning(f"Run `speciesid plugins` to see what is wrong with: {some(broken)}.")


def species(
    search: Annotated[Texts, typer.Argument(metavar="[WORDS]...")] = None,
    task: TaskName = None,
    model: ModelRef = None,
    location: Annotated[Text, option("LAT,LON", "Those that occur here, commonest first.")] = None,
    language: Language = None,
    as_csv: Annotated[bool, flag("--csv", "Print CSV, which --species-list reads.")] = False,
) -> None:
    """List the classes that a model knows, or search their names, families and orders."""
    from speciesid.formats.table import format_table
    from speciesid.spreadsheet import as_text

    identifier, words = open_model(task, model), " ".join(search or ())
    found = identifier.species(words, location=location, language=language)
    log.info(f"{len(found):,} of the model's {len(identifier.taxa):,} classes.")
    if not found:
        sys.exit(1)
    header = ["Name", "Common name", "Rank", "Family", "Label", "Occurrence"]
    if as_csv:
        header[0] = "Species"
        rows = (map(as_text, _row(each)) for each in found)
        csv.writer(sys.stdout).writerows([header, *rows])
    else:
        print(format_table(header, list(map(_row, found))), end="")


def _row(each: "Species") -> list[str]:
    taxon, share = each.taxon, each.occurrence
    seen = "" if share is None else f"{share:.0%}" if share >= 0.01 else "rare or not known"
    cells = [taxon.name, each.common_name, taxon.rank, taxon.family, taxon.label]
    cells = [
        cell if not i or cell not in (taxon.name, "unranked") else ""
        for i, cell in enumerate(cells)
    ]
    return [*(cell or "" for cell in cells), "out of range" if each.out_of_range else seen]


def recipes(
    name: Annotated[Text, typer.Argument(metavar="[NAME]")] = None, settings: Settings = None
) -> None:
    """List the recipes, or print a recipe or TOML file in full."""
    from speciesid.plugin.registry import registry
    from speciesid.training.recipes import find_recipe, recipe_toml, with_settings

    if name:
        print(recipe_toml(with_settings(find_recipe(name), parse_settings(settings))), end="")
        return
    for _, recipe in sorted(registry().recipes.items.items()):
        print(printable(f"{recipe.name}\n  {recipe.description}".rstrip()))


def plugins() -> None:
    """List the installed plugins, what each supplies, and any problems."""
    from speciesid.plugin.registry import registry

    for plugin in registry().plugins:
        lines = [*plugin.provides, *(f"PROBLEM: {problem}" for problem in plugin.problems)]
        title = f"{plugin.name} ({plugin.distribution} {plugin.version})"
        print(printable("\n  ".join([title, *lines])))


def fill(
    task: Annotated[Texts, option("NAME", "A task. Repeat it.", among="tasks")] = None,
    model: Annotated[Texts, option("REF", "A model. Repeat it.")] = None,
    quality: QualityName = "standard",
    detect: Annotated[bool, flag("--detect", "The detector too.")] = False,
) -> None:
    """Download, train and compile all that these need, so that they work with no network."""
    wanted = [*((each, None) for each in task or ()), *((None, each) for each in model or ())]
    if not wanted:
        raise SpeciesIdError("Say what to make ready: --task NAME or --model REF.")
    for name, reference in wanted:
        open_model(name, reference, quality=quality).make_ready(detect)
        print(printable(f"{name or reference} is ready to use offline."))


def clear() -> None:
    """Delete what speciesid has cached. Your own models and Hugging Face's cache stay."""
    from speciesid.models.cache import cache_root, cache_sizes, clear_cache

    size = sum(cache_sizes().values())
    clear_cache()
    print(printable(f"Freed {size / 1e6:,.1f} MB in {cache_root()}."))


def doctor() -> None:
    """Show versions, devices, plugins and the cache's size. Exits 1 on a problem."""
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
    from importlib.metadata import PackageNotFoundError, version

    from speciesid.plugin.hooks import API_VERSION

    yield f"speciesid {__version__}, plugin API {API_VERSION}"
    yield f"Python {platform.python_version()} on {platform.platform()}"
    for name in _LIBRARIES:
        try:
            yield f"{name} {version(name)}"
        except PackageNotFoundError:
            yield f"{name} is not installed"


def _devices() -> Iterator[str]:
    from speciesid.engines import LARGE_JOB, find_gpu
    from speciesid.media.prefetch import cores

    yield f"cpu: {cores()} {platform.machine()} cores"
    if not (gpu := find_gpu()):
        yield "No GPU that torch can use"
        return
    import torch

    for number in range(torch.cuda.device_count()):
        yield f"cuda:{number}: {torch.cuda.get_device_name(number)}"
    yield f"--device auto takes {gpu} for training, and for {LARGE_JOB} photos or more"


def _engine() -> Iterator[str]:
    from speciesid.engines.openvino import Runtime

    plain, int8 = Runtime(int8=False), Runtime(int8=True)
    yield f"{plain.name} on {plain.core.get_property('CPU', 'FULL_DEVICE_NAME').strip()}"
    yield f"{int8.name} for backbones that allow 8 bits"


def _plugins() -> Iterator[str]:
    from speciesid.plugin.registry import registry

    for plugin in registry().plugins:
        yield f"{plugin.name} ({plugin.distribution} {plugin.version})"
        yield from (f"  PROBLEM: {problem}" for problem in plugin.problems)


def _cache() -> Iterator[str]:
    from huggingface_hub.constants import HF_HUB_CACHE

    from speciesid.models.cache import cache_root, cache_sizes

    sizes = cache_sizes()
    yield f"{sum(sizes.values()) / 1e6:,.1f} MB in {cache_root()}"
    yield from (f"  {part}: {size / 1e6:,.1f} MB" for part, size in sizes.items() if size)
    yield f"Downloaded weights are in {HF_HUB_CACHE}, which other programs share"
