from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from speciesid.cli import options
from speciesid.errors import SpeciesIdError
from speciesid.progress import printable

if TYPE_CHECKING:
    from speciesid.inference.identifier import Quality


@click.group()
def cache() -> None:
    """Fill the cache for use offline, or clear it."""


@cache.command()
@options.text("--task", "tasks", multiple=True, metavar="NAME", help="A task. Repeat it.")
@options.text("--model", "models", multiple=True, metavar="REF", help="A model. Repeat it.")
@options.quality
def fill(tasks: Sequence[str], models: Sequence[str], quality: "Quality") -> None:
    """Download, train and compile all that these need, so that they work with no network."""
    from speciesid.api.offline import make_ready

    wanted = [*((task, None) for task in tasks), *((None, model) for model in models)]
    if not wanted:
        raise SpeciesIdError("Say what to make ready: --task NAME or --model REF.")
    for task, model in wanted:
        make_ready(options.open_model(task, model, "auto")[0], best=quality == "best")
        print(printable(f"{task or model} is ready to use offline."))


@cache.command()
def clear() -> None:
    """Delete what speciesid has cached. Your own models and Hugging Face's cache stay."""
    from speciesid.store.cache import cache_root, cache_sizes, clear_cache

    size = sum(cache_sizes().values())
    clear_cache()
    print(printable(f"Freed {size / 1e6:,.1f} MB in {cache_root()}."))
