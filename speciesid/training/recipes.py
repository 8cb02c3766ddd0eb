"""Recipes to and from TOML, and changing their values by name."""

import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

import msgspec

from speciesid.errors import SpeciesIdError, did_you_mean
from speciesid.plugin.recipe import Augmentation, Phase, Recipe
from speciesid.plugin.registry import registry

_RECIPE_KEYS = [field.name for field in fields(Recipe)]
_PHASE_KEYS = [field.name for field in fields(Phase)]


def find_recipe(reference: Recipe | str | Path) -> Recipe:
    if isinstance(reference, Recipe):
        return reference
    if (path := Path(reference).expanduser()).suffix.lower() != ".toml":
        return registry().recipes.get(str(reference))
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SpeciesIdError(f"Cannot read the recipe {path} as UTF-8 TOML: {error}.") from error
    return _checked({"name": path.stem} | values)


def recipe_dict(recipe: Recipe) -> dict[str, Any]:
    """Plain values. Unset ones are left out, as TOML has no null."""

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items() if item is not None}
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    values: dict[str, Any] = plain(msgspec.to_builtins(recipe))
    return values


def recipe_toml(recipe: Recipe) -> str:
    return msgspec.toml.encode(recipe_dict(recipe)).decode()


def parse_setting(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML or else plain text. An empty one restores the default."""
    key, equals, value = text.partition("=")
    if not equals:
        raise SpeciesIdError(f"Write the setting {text!r} as KEY=VALUE, such as epochs=5.")
    with suppress(tomllib.TOMLDecodeError):
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    return key.strip(), value or None


def with_settings(recipe: Recipe, settings: Mapping[str, Any]) -> Recipe:
    """Keys are dotted paths, such as "phases.0.epochs". A phase's key alone sets every phase's."""
    values = recipe_dict(recipe)
    if "backbone" in settings and recipe.candidates:
        values["candidates"] = [settings["backbone"]]
    if "backbone" in settings or "candidates" in settings:
        values["frozen_candidates"] = []
    if settings.get("attention", recipe.attention) != recipe.attention:
        values["attention_options"] = {}
    for key, value in settings.items():
        paths = [key]
        if key in _PHASE_KEYS:
            paths = [f"phases.{i}.{key}" for i in range(len(values.get("phases", ())))]
            if not paths:
                raise SpeciesIdError(f"The recipe {recipe.name!r} has no phase to give {key} to.")
        for path in paths:
            _set(values, path, value)
    return _checked(values)


def _set(values: Any, path: str, value: Any) -> None:
    try:
        *parents, last = [int(part) if part.isdigit() else part for part in path.split(".")]
        for part in parents:
            values = values[part]
        values[last] = value
        if value is None:
            del values[last]
    except (KeyError, IndexError, TypeError) as error:
        raise SpeciesIdError(
            f"The recipe has no {path!r}. `speciesid recipes NAME` shows its keys."
        ) from error


def _checked(values: dict[str, Any]) -> Recipe:
    _check_keys(values, _RECIPE_KEYS, _PHASE_KEYS)
    augmentations, known = values.get("augmentations"), get_args(Augmentation)
    for name in augmentations if isinstance(augmentations, dict) else ():
        if name not in known:
            raise SpeciesIdError(
                f"There is no augmentation {name!r}.{did_you_mean(str(name), known)}"
                f" There are: {', '.join(known)}."
            )
    try:
        recipe = msgspec.convert(values, Recipe)
    except msgspec.ValidationError as error:
        raise SpeciesIdError(f"The recipe is not valid: {error}.".replace("$.", "")) from error
    for phase in values.get("phases", ()):
        _check_keys(phase, _PHASE_KEYS)
    tuned_only = ("hidden", "dropout", "augmentations", "stochastic_depth", "label_smoothing")
    unused = ["glance_size", "extra_backbones"] if recipe.phases else tuned_only
    if used := [key for key in unused if getattr(recipe, key)]:
        kind = "without" if recipe.phases else "with"
        raise SpeciesIdError(f"{', '.join(used)} can be set only in a recipe {kind} phases.")
    if recipe.dropout and len(recipe.dropout) != max(1, len(recipe.hidden)):
        raise SpeciesIdError("The recipe needs one dropout value for each hidden layer.")
    if large := [k for k, value in recipe.augmentations.items() if value > 1 and k != "rotate"]:
        raise SpeciesIdError(f"The augmentation {large[0]} takes a strength from 0 to 1.")
    return recipe


def _check_keys(values: object, known: list[str], also: list[str] | None = None) -> None:
    for key in values if isinstance(values, dict) else ():
        if key not in known:
            hint = did_you_mean(str(key), known + (also or []))
            if key in (also or ()):
                hint = " It belongs under [[phases]]."
            raise SpeciesIdError(f"A recipe has no key {key!r}.{hint}")
