"""Checks for a plugin's tests. Each raises AssertionError, with what is wrong and how to fix it."""

from speciesid.testing.networks import check_attention, check_backbone
from speciesid.testing.plugins import check_plugin, check_registration
from speciesid.testing.recipes import check_recipe
from speciesid.testing.tasks import check_task

__all__ = [
    "check_attention",
    "check_backbone",
    "check_plugin",
    "check_recipe",
    "check_registration",
    "check_task",
]
