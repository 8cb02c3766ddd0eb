"""Taxon tables: CSV files that say which taxon each label is."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import get_args

from speciesid.errors import DataError
from speciesid.taxa.names import NameIndex, name_key
from speciesid.taxa.taxon import Rank, Taxon

_COLUMNS = {name_key(field.name): field.name for field in fields(Taxon)}


def read_taxa(path: Path) -> list[Taxon]:
    taxa: dict[str, Taxon] = {}
    for line, row in _rows(path):
        where = f"{path}, line {line}"
        if "label" not in row:
            raise DataError(f"{where}: the label is empty.")
        rank = row.pop("rank", "").lower() or _implied_rank(row.get("scientific_name"))
        if rank not in get_args(Rank):
            raise DataError(f"{where}: rank {rank!r} is not one of {', '.join(get_args(Rank))}.")
        taxon = Taxon(**row, rank=rank)  # type: ignore[arg-type]
        if taxa.setdefault(name_key(taxon.label), taxon) != taxon:
            raise DataError(f"{where}: {taxon.label!r} has an earlier row that disagrees.")
    return list(taxa.values())


def taxa_for(labels: Sequence[str], table: Sequence[Taxon]) -> list[Taxon]:
    """A taxon for each label: its row in `table`, or an unranked one."""
    index = NameIndex(table)
    taxa = []
    for label in labels:
        rows = [table[i] for i in index.find(label)]
        known = len({row.name for row in rows}) == 1
        taxa.append(replace(rows[0], label=label) if known else Taxon(label))
    return taxa


def _implied_rank(scientific_name: str | None) -> Rank:
    words = (scientific_name or "").split()
    return (
        "species"
        if len(words) == 2 and words[1] not in {"sp", "spp"} and words[1].isalpha()
        else "unranked"
    )


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """The filled cells of each row below the header, which may itself lie below a title."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise DataError(f"Cannot read the taxon table {path}: {error.strerror}.") from error
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [" ".join(c.split()) for c in row]) for row in reader]
        except csv.Error as error:
            raise DataError(f"{path}, line {reader.line_num}: {error}.") from error
        for start, (_, header) in enumerate(rows):
            columns = [_COLUMNS.get(name_key(cell)) for cell in header]
            if "label" not in columns or not {"scientific_name", "common_name"} & set(columns):
                continue
            for line, cells in rows[start + 1 :]:
                if any(cells[len(columns) :]):
                    raise DataError(f"{path}, line {line}: more cells than the header has.")
                row = {
                    name: cell for name, cell in zip(columns, cells, strict=False) if name and cell
                }
                if row and cells != header:
                    yield line, row
            return
    raise DataError(
        f"{path} needs a header row with 'label' and 'scientific_name' or 'common_name'."
    )
