"""Every bird species, from AviList Core Team 2025, doi 10.2173/avilist.v2025, CC BY 4.0."""

import csv
from pathlib import Path
from typing import Any

from speciesid import Taxon

_BIRD: dict[str, Any] = {"kingdom": "Animalia", "phylum": "Chordata", "class_name": "Aves"}


def species() -> list[Taxon]:
    families = {row["family"]: row | _BIRD for row in _rows("families.csv")}
    return [
        Taxon(row["scientific_name"], rank="species", **row | families[row["family"]])
        for row in _rows("avilist.csv")
    ]


def _rows(name: str) -> list[dict[str, Any]]:
    with Path(__file__).with_name(name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
