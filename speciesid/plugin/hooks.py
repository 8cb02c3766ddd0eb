"""The hooks a plugin may implement. None of the listing hooks may import torch."""

from collections.abc import Iterable

import pluggy

from speciesid.plugin.contracts import Attention, Backbone, Command, Detector, Format, Prior, Task
from speciesid.plugin.recipe import Recipe

PROJECT = "speciesid"
# Raised when a plugin could no longer work as it was written. One that declares none is for 1.
API_VERSION = 1

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def speciesid_tasks() -> Iterable[Task] | None:
    """Return or yield the plugin's tasks."""


@hookspec
def speciesid_recipes() -> Iterable[Recipe] | None:
    """Return or yield the plugin's recipes."""


@hookspec
def speciesid_backbones() -> Iterable[Backbone] | None:
    """Return or yield the plugin's backbones."""


@hookspec
def speciesid_attention() -> Iterable[Attention] | None:
    """Return or yield the plugin's attention blocks."""


@hookspec
def speciesid_detectors() -> Iterable[Detector] | None:
    """Return or yield the plugin's detectors."""


@hookspec
def speciesid_priors() -> Iterable[Prior] | None:
    """Return or yield the plugin's priors."""


@hookspec
def speciesid_formats() -> Iterable[Format] | None:
    """Return or yield the plugin's result formats."""


@hookspec
def speciesid_commands() -> Iterable[Command] | None:
    """Return or yield the plugin's commands."""


@hookspec(firstresult=True)
def speciesid_find_backbone(name: str) -> Backbone | None:
    """Return the backbone of this name from a family too large to list, or None."""
