"""The cache folder. Everything in it can be made again."""

import hashlib
import os
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from speciesid.errors import SpeciesIdError


def cache_folder(name: str) -> Path:
    root = os.environ.get("SPECIESID_CACHE") or user_cache_path("speciesid", appauthor=False)
    folder = Path(root).expanduser() / name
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
