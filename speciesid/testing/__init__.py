"""Checks for a plugin's tests. Each raises AssertionError, with what is wrong and how to fix it."""

from speciesid.testing.networks import check_attention, check_backbone
from speciesid.testing.plugins import check_plugin, check_recipe, check_registration, check_task
from speciesid.testing.stages import check_command, check_detector, check_format, check_prior

__all__ = [
    "check_attention",
    "check_backbone",
    "check_command",
    "check_detector",
    "check_format",
    "check_plugin",
    "check_prior",
    "check_recipe",
    "check_registration",
    "check_task",
]
