"""The cache folder. Everything in it can be made again."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from typing import Literal, get_args

import msgspec
from platformdirs import user_cache_path

from speciesid.errors import SpeciesIdError

Part = Literal["compiled", "features", "archives", "models", "networks"]
# SPECIESID_CACHE may name a folder that holds other things, perhaps under the same part names.
_OURS = re.compile(r"\.?([0-9a-f]{32}){1,2}(\..+)?")


def cache_root() -> Path:
    root = os.environ.get("SPECIESID_CACHE") or user_cache_path("speciesid", appauthor=False)
    return Path(root).expanduser()


def cache_sizes() -> dict[Part, int]:
    """Bytes by part."""
    return {part: sum(map(_size, _entries(part))) for part in get_args(Part)}


def clear_cache() -> None:
    for part in get_args(Part):
        for entry in _entries(part):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)


def _entries(part: Part) -> list[Path]:
    return [path for path in (cache_root() / part).glob("*") if _OURS.fullmatch(path.name)]


def _size(entry: Path) -> int:
    return sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file())


def cache_folder(part: Part) -> Path:
    folder = cache_root() / part
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(folder, error) from error
    return folder


def unwritable(path: Path, error: Exception) -> SpeciesIdError:
    return SpeciesIdError(
        f"Cannot write to the cache at {path} ({error}). "
        "Set SPECIESID_CACHE to a writable folder with free space."
    )


def cache_key(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
