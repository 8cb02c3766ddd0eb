from typing import Annotated

import typer

from speciesid.cli import options
from speciesid.progress import printable


def recipes(
    name: Annotated[str | None, typer.Argument(help="A recipe's name, or a TOML file.")] = None,
    settings: options.Settings = None,
) -> None:
    """List the recipes, or print one as TOML."""
    from speciesid.extend.registry import registry
    from speciesid.training.recipes import find_recipe, recipe_toml, with_settings

    if name:
        print(recipe_toml(with_settings(find_recipe(name), options.parse(settings))), end="")
        return
    for _, recipe in sorted(registry().recipes.items.items()):
        print(printable(f"{recipe.name}\n  {recipe.description}".rstrip()))
