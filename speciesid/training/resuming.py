"""What a stopped run had decided. `Checkpoint.read` reports any damage to its file."""

from contextlib import suppress
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open

from speciesid.extend.recipe import Recipe

COPIES_KEY = "copies"


def unfinished_backbone(checkpoint: Path) -> str | None:
    with suppress(KeyError, msgspec.MsgspecError):
        return msgspec.json.decode(_facts(checkpoint)["recipe"], type=Recipe).backbone
    return None


def has_coarse_split(checkpoint: Path) -> bool:
    """Up to version 0.3.0, thumbnails alone told copies. Such a run must keep its photos."""
    return bool(facts := _facts(checkpoint)) and COPIES_KEY not in facts


def _facts(checkpoint: Path) -> dict[str, str]:
    with suppress(OSError, SafetensorError), safe_open(checkpoint, "np") as file:
        return file.metadata() or {}
    return {}
