from collections.abc import Sequence

import click

from speciesid.cli import options
from speciesid.progress import printable


@click.command()
@click.argument("name", required=False)
@options.settings
def recipes(name: str | None, settings: Sequence[str]) -> None:
    """List the recipes, or print a recipe or TOML file in full."""
    from speciesid.extend.registry import registry
    from speciesid.training.recipes import find_recipe, recipe_toml, with_settings

    if name:
        print(recipe_toml(with_settings(find_recipe(name), options.parse(settings))), end="")
        return
    for _, recipe in sorted(registry().recipes.items.items()):
        print(printable(f"{recipe.name}\n  {recipe.description}".rstrip()))
