"""Taxon tables: files that say which taxon each label is."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any, get_args

from speciesid.errors import DataError
from speciesid.spreadsheet import Table, TableFile
from speciesid.taxonomy.names import NameIndex, name_key, ranked
from speciesid.taxonomy.taxon import Rank, Taxon

_COLUMNS = {field.name: field.name for field in fields(Taxon)} | {"class": "class_name"}


def read_taxa(path: TableFile) -> list[Taxon]:
    taxa: dict[str, Taxon] = {}
    for where, cells in Table(path, _COLUMNS, ["label"]):
        row: dict[str, Any] = {column: " ".join(cell.split()) for column, cell in cells.items()}
        if "label" not in row:
            raise DataError(f"{where}: the label is empty.")
        row["rank"] = row.get("rank", "unranked").lower()
        if row["rank"] not in get_args(Rank):
            ranks = ", ".join(get_args(Rank))
            raise DataError(f"{where}: rank {row['rank']!r} is not one of {ranks}.")
        if not row.get("class_name", "").isalpha():  # Some tables number their classes.
            row["class_name"] = None
        for column in ("aliases", "includes"):
            row[column] = tuple(filter(None, re.split(r" ?[;|] ?", row.get(column, ""))))
        taxon = ranked(Taxon(**row))
        if taxa.setdefault(name_key(taxon.label), taxon) != taxon:
            raise DataError(f"{where}: {taxon.label!r} has an earlier row that disagrees.")
    if all(taxon == Taxon(taxon.label) for taxon in taxa.values()):
        raise DataError(f"{path} gives no names. Add a scientific_name or common_name column.")
    genera = {taxon.ancestor("genus") for taxon in taxa.values()} - {None}
    return [
        replace(t, rank="genus") if t.rank == "unranked" and t.scientific_name in genera else t
        for t in taxa.values()
    ]


def is_label_map_of(table: Sequence[Taxon], labels: Iterable[str]) -> bool:
    """Whether these labels are spelled as those of the data set that the table describes."""
    return {" ".join(label.split()) for label in labels} <= {taxon.label for taxon in table}


def filled_in(taxa: Iterable[Taxon], table: Sequence[Taxon], labels: bool) -> list[Taxon]:
    """Each taxon with what it lacks and the table has. `labels` is as for `NameIndex`."""
    index, result = NameIndex(table, labels), []
    for taxon in taxa:
        rows = [table[i] for i in index.find(taxon.scientific_name or taxon.label)]
        if taxon.scientific_name and taxon.rank != "unranked":
            rows = [row for row in rows if row.rank in (taxon.rank, "unranked")]
        result.append(_merged(taxon, rows[0]) if len({r.name for r in rows}) == 1 else taxon)
    return result


def renamed(taxa: Iterable[Taxon], table: Sequence[Taxon]) -> list[Taxon]:
    """A ready model's classes, as its task's table names them."""
    rows, result = {name_key(row.label): row for row in table}, []
    for taxon in taxa:
        row = replace(rows.get(name_key(taxon.label), taxon), label=taxon.label)
        is_same = row.scientific_name in (None, taxon.scientific_name)
        result.append(_merged(row, taxon) if is_same else row)
    return result


def _merged(first: Taxon, second: Taxon) -> Taxon:
    given = {k: v for k, v in vars(first).items() if v not in (None, "unranked", ())}
    return replace(second, **given)
