"""Writing files so that a reader sees the old contents or the new, never a part."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from speciesid.errors import writing


def sibling(path: Path, suffix: str) -> Path:
    """An unused hidden name on the same file system, from which a rename is atomic."""
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.{suffix}")


@contextmanager
def atomic_file(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """What is cheap to make again need not be `durable` through a power cut."""
    partial = sibling(path, "partial")
    with writing(path):
        try:
            with partial.open("xb") as file:
                yield file
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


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
            for path in new.iterdir():
                path.replace(folder / path.name)
    finally:
        shutil.rmtree(new, ignore_errors=True)
