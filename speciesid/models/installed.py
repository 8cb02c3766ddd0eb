"""Which tasks there are. Listing them imports no NumPy."""

import os
import re
from pathlib import Path

from platformdirs import user_data_path

from speciesid.errors import SpeciesIdError
from speciesid.plugin.registry import registry

_NAME = re.compile(r"\w[\w-]{0,63}")


def install_folder(name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise SpeciesIdError(
            f"A task's name has up to 64 letters, digits, _ or -, unlike {name!r}."
        )
    return _root() / name


def installed_tasks() -> dict[str, Path]:
    folders = sorted(path for path in _root().glob("*") if _NAME.fullmatch(path.name))
    return {folder.name: folder for folder in folders if any(folder.rglob("config.json"))}


def is_task(name: str) -> bool:
    return name in registry().tasks.items or name in installed_tasks()


def check_task_name(name: str) -> None:
    if not is_task(name):
        raise SpeciesIdError(registry().tasks.missing(name, installed_tasks()))


def _root() -> Path:
    home = os.environ.get("SPECIESID_HOME") or user_data_path("speciesid", appauthor=False)
    return Path(home).expanduser() / "tasks"
