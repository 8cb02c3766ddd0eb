"""Loads plugins from entry points, so that no plugin's fault stops another."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Generic, TypeVar

import pluggy

from speciesid.errors import SpeciesIdError, describe, did_you_mean, some
from speciesid.plugin import hooks
from speciesid.plugin.contracts import Attention, Backbone, Command, Detector, Format, Prior, Task
from speciesid.plugin.recipe import Recipe
from speciesid.progress import log
from speciesid.taxonomy.languages import Languages

T = TypeVar("T", Attention, Backbone, Command, Detector, Format, Prior, Recipe, Task)

HOOKS = tuple(name for name in vars(hooks) if name.startswith("speciesid_"))


@dataclass
class Plugin:
    name: str
    distribution: str
    version: str
    provides: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    loaded: bool = False
    listed: dict[tuple[type, str], Any] = field(default_factory=dict, repr=False)
    """All that it lists, by kind and name, even where another plugin holds that name."""
    # A manager each, because pluggy stops a whole hook call at the first plugin that raises.
    manager: pluggy.PluginManager = field(
        default_factory=lambda: pluggy.PluginManager(hooks.PROJECT), repr=False
    )

    @contextmanager
    def guard(self, doing: str, passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        """Run the plugin's code: a failure becomes a problem, and prints stay off stdout."""
        try:
            with redirect_stdout(sys.stderr):
                yield
        except passing:
            raise
        except (Exception, SystemExit) as error:
            self.problems.append(f"{doing} failed with {describe(error)}")

    def attention(self, name: str) -> Attention | None:
        return self.listed.get((Attention, name))

    def backbone(self, name: str) -> Backbone | None:
        """One that it lists, or else one of its family."""
        found = self.listed.get((Backbone, name))
        with self.guard("speciesid_find_backbone", passing=(SpeciesIdError,)):
            found = found or self.manager.hook.speciesid_find_backbone(name=name)
        return found if isinstance(found, Backbone) else None


class Catalogue(Generic[T]):
    """Everything of one kind that plugins supply, by name. The first claim to a name holds."""

    def __init__(self, kind: type[T], hook: str, plugins: list[Plugin]) -> None:
        self._kind: type[T] = kind
        self.noun = kind.__name__.lower()
        self._plugins = plugins
        self._clashes: dict[str, str] = {}
        self.items: dict[str, T] = {}
        self.owners: dict[str, Plugin] = {}
        for plugin in plugins:
            with plugin.guard(hook):
                for result in getattr(plugin.manager.hook, hook)():
                    for item in [result] if isinstance(result, kind) else result:
                        self._add(item, plugin, hook)

    def _add(self, item: Any, plugin: Plugin, hook: str) -> None:
        if not isinstance(item, self._kind) or not isinstance(item.name, str):
            plugin.problems.append(f"{hook} gave {item!r}, not a named {self._kind.__name__}")
            return
        plugin.listed.setdefault((self._kind, item.name), item)
        if owner := self.owners.get(item.name):
            clash = (
                f"name clash: {self.noun} {item.name!r} of plugin {plugin.name!r} is ignored, "
                f"because plugin {owner.name!r} has one of that name"
            )
            plugin.problems.append(clash)
            self._clashes[item.name] = clash
        else:
            self.items[item.name] = item
            self.owners[item.name] = plugin
            plugin.provides.append(f"{self.noun} {item.name}")

    @contextmanager
    def including(self, item: T) -> Iterator[None]:
        """For a while, `item` holds its name, as if a plugin supplied it."""
        before = self.items, self.owners
        self._plugins.append(plugin := Plugin(f"under test ({self.noun})", "", "", loaded=True))
        plugin.listed[self._kind, item.name] = item
        self.items, self.owners = self.items | {item.name: item}, self.owners | {item.name: plugin}
        try:
            yield
        finally:
            self.items, self.owners = before
            self._plugins.remove(plugin)

    def get(self, name: str) -> T:
        if name not in self.items:
            raise SpeciesIdError(self.missing(name))
        if clash := self._clashes.pop(name, None):
            log.warning(f"Note: {clash}.")
        return self.items[name]

    def missing(self, name: str, also: Iterable[str] = ()) -> str:
        known = sorted({*self.items, *also})
        message = f"There is no {self.noun} named {name!r}.{did_you_mean(name, known)}"
        message += f" Installed: {some(known, 12) or 'none'}."
        broken = {plugin.name: plugin.problems[0] for plugin in self._plugins if plugin.problems}
        if name in broken:
            message += f" The plugin {name!r} has a problem: {broken[name].rstrip('.')}."
        elif broken:
            message += f" Run `speciesid plugins` to see what is wrong with: {some(broken)}."
        return message


class Registry:
    def __init__(self, points: Iterable[EntryPoint]) -> None:
        self.plugins: list[Plugin] = []
        for point in sorted(points, key=_precedence):
            self.plugins.append(self._load(point))
        self.tasks = Catalogue(Task, "speciesid_tasks", self.plugins)
        self.recipes = Catalogue(Recipe, "speciesid_recipes", self.plugins)
        self.backbones = Catalogue(Backbone, "speciesid_backbones", self.plugins)
        self.attention = Catalogue(Attention, "speciesid_attention", self.plugins)
        self.detectors = Catalogue(Detector, "speciesid_detectors", self.plugins)
        self.priors = Catalogue(Prior, "speciesid_priors", self.plugins)
        self.formats = Catalogue(Format, "speciesid_formats", self.plugins)
        self.commands = Catalogue(Command, "speciesid_commands", self.plugins)

    @cached_property
    def languages(self) -> Languages:
        return Languages(task.common_names for task in self.tasks.items.values())

    def plugin(self, name: str) -> Plugin | None:
        return next((plugin for plugin in self.plugins if plugin.name == name), None)

    def backbone(self, name: str) -> tuple[Backbone, Plugin]:
        """A listed backbone, or else one from a plugin's family, with the plugin it is from."""
        if name in self.backbones.items:
            return self.backbones.get(name), self.backbones.owners[name]
        for plugin in self.plugins:
            if found := plugin.backbone(name):
                return found, plugin
        raise SpeciesIdError(
            f"{self.backbones.missing(name)} Any timm name, hf:owner/name or "
            "torchvision:NAME works too."
        )

    def _load(self, point: EntryPoint) -> Plugin:
        dist = point.dist
        plugin = Plugin(point.name, dist.name if dist else "", dist.version if dist else "")
        plugin.manager.add_hookspecs(hooks)
        if other := self.plugin(point.name):
            plugin.problems.append(
                f"name clash: not loaded, since {other.distribution} has a plugin of this name"
            )
            return plugin  # A model records the name alone, so it must mean one plugin.
        with plugin.guard(f"loading {point.value}"):
            module = point.load()
            if (api := getattr(module, "SPECIESID_API", 1)) != hooks.API_VERSION:
                newer = isinstance(api, int) and api > hooks.API_VERSION
                plugin.problems.append(
                    f"not loaded: it is for plugin API {api!r}, and this speciesid has "
                    f"{hooks.API_VERSION}. Upgrade {'speciesid' if newer else 'the plugin'}"
                )
                return plugin
            plugin.manager.register(module)
            plugin.loaded = True
            plugin.problems += _hook_mistakes(plugin.manager, module)
        return plugin


def _precedence(point: EntryPoint) -> tuple[bool, str, str]:
    """Installing a plugin never takes a name away from what ships with speciesid."""
    distribution = point.dist.name if point.dist else ""
    return distribution != hooks.PROJECT, point.name, distribution


def _hook_mistakes(manager: pluggy.PluginManager, module: object) -> list[str]:
    implemented = {caller.name for caller in manager.get_hookcallers(module) or ()}
    mistakes = [
        f"unknown hook {name!r}.{did_you_mean(name, HOOKS)}"
        for name in sorted(implemented.difference(HOOKS))
    ]
    mistakes += [
        f"{name} lacks the @speciesid.hookimpl decorator"
        for name in HOOKS
        if hasattr(module, name) and name not in implemented
    ]
    return mistakes if implemented or mistakes else ["implements no hook"]


@cache
def registry() -> Registry:
    return Registry(entry_points(group=hooks.PROJECT))
