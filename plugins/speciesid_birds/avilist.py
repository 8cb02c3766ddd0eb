"""Every bird species in AviList, with its former and its translated names. See CREDITS.md."""

import csv
import zipfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from speciesid import Taxon

SPECIES, NAMES = Path(__file__).with_name("avilist.csv"), Path(__file__).with_name("names.zip")
_BIRD: dict[str, Any] = {"kingdom": "Animalia", "phylum": "Chordata", "class_name": "Aves"}


def species() -> list[Taxon]:
    families = {row["family"]: row | _BIRD for row in rows(SPECIES.with_name("families.csv"))}
    return [
        Taxon(
            row["scientific_name"],
            row["scientific_name"],
            row["common_name"],
            "species",
            aliases=tuple(filter(None, row["aliases"].split(";"))),
            **families[row["family"]],
        )
        for row in rows(SPECIES)
    ]


def positions(names: Iterable[str | None]) -> list[int | None]:
    """In the list, which is also the order of the other tables."""
    known: dict[str | None, int] = {}
    for position, row in enumerate(rows(SPECIES)):
        known |= dict.fromkeys([row["scientific_name"], *row["aliases"].split(";")], position)
    return [known.get(name) if name else None for name in names]


def languages() -> list[str]:
    with zipfile.ZipFile(NAMES) as archive:
        return archive.namelist()


def common_names(language: str) -> dict[str, str]:
    with zipfile.ZipFile(NAMES) as archive:
        lines = archive.read(language).decode().split("\n")
    return {row["scientific_name"]: n for row, n in zip(rows(SPECIES), lines, strict=True) if n}


@cache
def rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
