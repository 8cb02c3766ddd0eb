"""What a writer of results is given besides them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from speciesid.errors import SpeciesIdError


class Out(Protocol):
    def write(self, text: str, /) -> object: ...

    def flush(self) -> None:
        """Called between records."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    top_k: int
    to_file: bool
    coordinates: bool = False
    root: Path | None = None
    """The folder from which other programs' formats give their paths."""
    is_root_given: bool = False
    """By the user, who thereby asks for folder names in what may be published."""

    def relative(self, path: str | None) -> str:
        if not self.root or not path:
            return Path(path).as_posix() if path else ""
        full, root = (Path(os.path.abspath(each)) for each in (path, self.root))  # noqa: PTH100
        if not full.is_relative_to(root):
            raise SpeciesIdError(f"{full} is not below the root, {root}.")
        return full.relative_to(root).as_posix()
