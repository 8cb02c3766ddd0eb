"""Taxon tables: CSV files that say which taxon each label is."""

import re
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_args

from speciesid.errors import DataError
from speciesid.spreadsheet import read_rows
from speciesid.taxa.names import NameIndex, name_key
from speciesid.taxa.taxon import Rank, Taxon

_COLUMNS = {field.name: field.name for field in fields(Taxon)}
_BINOMIAL = re.compile(r"[a-z]+ (?!spp?$)[a-z-]+", re.IGNORECASE)


def read_taxa(path: Path) -> list[Taxon]:
    taxa: dict[str, Taxon] = {}
    for where, cells in read_rows(path, _COLUMNS, ["label"]):
        row: dict[str, Any] = {column: " ".join(cell.split()) for column, cell in cells.items()}
        if "label" not in row:
            raise DataError(f"{where}: the label is empty.")
        implied = "species" if _BINOMIAL.fullmatch(row.get("scientific_name", "")) else "unranked"
        row["rank"] = row.get("rank", implied).lower()
        if row["rank"] not in get_args(Rank):
            ranks = ", ".join(get_args(Rank))
            raise DataError(f"{where}: rank {row['rank']!r} is not one of {ranks}.")
        row["aliases"] = tuple(filter(None, re.split(r" ?[;|] ?", row.get("aliases", ""))))
        taxon = Taxon(**row)
        if taxa.setdefault(name_key(taxon.label), taxon) != taxon:
            raise DataError(f"{where}: {taxon.label!r} has an earlier row that disagrees.")
    if all(taxon == Taxon(taxon.label) for taxon in taxa.values()):
        raise DataError(f"{path} gives no names. Add a scientific_name or common_name column.")
    return list(taxa.values())


def taxa_for(labels: Sequence[str], *tables: Sequence[Taxon]) -> list[Taxon]:
    """A taxon for each label. Each table fills in what the earlier ones left empty."""
    taxa = [Taxon(label) for label in labels]
    for table in tables:
        index = NameIndex(table)
        for position, taxon in enumerate(taxa):
            rows = [table[i] for i in index.find(taxon.scientific_name or taxon.label)]
            if len({row.name for row in rows}) == 1:
                given: dict[str, Any] = {
                    k: v for k, v in vars(taxon).items() if v not in (None, "unranked", ())
                }
                given["label"] = taxon.label
                taxa[position] = replace(rows[0], **given)
    return taxa
