"""The paths that users give, and writing files so that a reader never sees a part of one."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from speciesid.errors import SpeciesIdError, writing

PathLike = str | os.PathLike[str]
_WRITTEN = ".speciesid-written"
URL_REFUSAL = "a URL, and speciesid reads only local files: download it first"


def is_url(path: PathLike) -> bool:
    """A Path has lost one of the two slashes."""
    return bool(re.match(r"(https?|ftp|s3|gs|file):[/\\]", os.fspath(path), re.IGNORECASE))


def local_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise SpeciesIdError(f"Expected a path, not a {type(path).__name__}.")
    if is_url(path):
        raise SpeciesIdError(f"{path} is {URL_REFUSAL}.")
    return Path(path).expanduser()


def sibling(path: Path, suffix: str) -> Path:
    """An unused hidden name on the same file system, from which a rename is atomic."""
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.{suffix}")


@contextmanager
def atomic_file(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """What is cheap to make again need not be `durable` through a power cut."""
    partial = sibling(path, "partial")
    with writing(path):
        try:
            with partial.open("x+b") as file:
                yield file
            if durable:
                sync(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def sync(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())


def has_contents(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Gives an empty folder, whose contents move into `folder` if all goes well.

    `folder` itself stays, since it may be the one that a shell is in.
    """
    new = sibling(folder.resolve() / "new" if folder.is_dir() else folder.resolve(), "partial")
    try:
        with writing(folder):
            new.mkdir(parents=True)
            yield new
            folder.mkdir(exist_ok=True)
            move_files(new, folder)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def move_files(source: Path, target: Path) -> None:
    """Files of the same names are replaced, and any others in `target` stay."""
    for path in sorted(source.rglob("*")):
        if path.is_dir() and not path.is_symlink():
            (target / path.relative_to(source)).mkdir(exist_ok=True)
        else:
            path.replace(target / path.relative_to(source))


def drop_earlier_results(new: Path, folder: Path) -> None:
    """Delete the files that the last result put in `folder`, and list those of `new` in it."""
    with suppress(OSError, ValueError):
        for name in json.loads((folder / _WRITTEN).read_bytes()):
            if (path := folder / name).resolve().is_relative_to(folder.resolve()):
                path.unlink(missing_ok=True)
    names = [path.relative_to(new).as_posix() for path in sorted(new.rglob("*")) if path.is_file()]
    (new / _WRITTEN).write_text(json.dumps(names))
