"""Checklists as people save them, matched to a model's classes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from speciesid.errors import DataError, some
from speciesid.spreadsheet import EMPTY, plain_heading, read_cells
from speciesid.taxa.names import NameIndex
from speciesid.taxa.taxon import Taxon

_HEADING = re.compile(
    r"(primary)?(scientific|sci|latin|common|com|english|vernacular|species|taxon)names?"
    r"(avilist|ioc)?|species|taxon|binomial|label|scientific|latin|english|common"
)
_MARKUP = re.compile(r"<[^<>]{1,80}>|\*|^\W*(\[[ xX]?\])?[\W\d]*(?:[xX] )?| [xX]\d*$")
_SEPARATOR = re.compile(r"[()\[\]:=]|\s[-\u2013\u2014]\s|\s\d+\b|\sspp?\b\.?")
_BINOMIAL = re.compile(r"\b([A-Z][a-z]+)[ _]([a-z]{3,})\b")
_HYBRID_OR_PAIR = re.compile(r"\s[x\u00d7]\s|/")


@dataclass(frozen=True)
class Checklist:
    labels: frozenset[str]
    """The classes that the list names."""
    unmatched: tuple[str, ...]
    """The entries that name no class."""


def read_checklist(path: Path) -> list[list[str]]:
    """The entries, each with the one or more names that its row gives."""
    tables = [
        [cells for _, cells in rows if any(cells) and not cells[0].startswith("# ")]
        for rows in read_cells(path)
    ]
    rows = max(tables, key=lambda rows: sum(len(cells) > 1 for cells in rows))
    for start, header in enumerate(rows):
        headings = list(map(plain_heading, header))
        columns = [i for i, heading in enumerate(headings) if _HEADING.fullmatch(heading)]
        if columns := columns or [i for i, heading in enumerate(headings) if heading == "name"]:
            body = [cells for cells in rows[start + 1 :] if cells != header]
            rows = [[cells[i] for i in columns if i < len(cells)] for cells in body]
            break
    else:
        if len(rows) == 1:  # The whole list is on one line.
            rows = [[cell] for cell in rows[0]]
    entries = ([cell for cell in row if cell not in EMPTY] for row in rows)
    return [entry for entry in entries if re.search(r"[^\W\d]", "".join(entry))]


def match_checklist(entries: Iterable[Sequence[str]], taxa: Sequence[Taxon]) -> Checklist:
    index = NameIndex(taxa)
    genera = NameIndex([taxon if taxon.rank == "genus" else Taxon("") for taxon in taxa])

    def classes_of(name: str) -> set[int]:
        name = _MARKUP.sub("", name)
        return set() if _HYBRID_OR_PAIR.search(name) else _first(index, _readings(name))

    rows = list(dict.fromkeys(map(tuple, entries)))
    matches = {name: classes_of(name) for row in rows for name in row}
    if any(
        a and b and not a & b for row in rows for a, b in combinations(map(matches.get, row), 2)
    ):
        rows = [(name,) for name in matches]  # Its lines hold several species each.
    found: set[int] = set()
    unmatched = []
    for row in rows:
        classes = {position for name in row for position in matches[name]}
        classes = classes or classes_of(
            " ".join(reversed(row))
        )  # As in an index: "Roller, Indian".
        if not classes and not _HYBRID_OR_PAIR.search(text := " ".join(row)):
            # A species that the model lacks may lie within a class that is a whole genus.
            classes = _first(genera, (match[1] for match in _BINOMIAL.finditer(text)))
        found |= classes
        if not classes:
            unmatched.append(" / ".join(row))
    if not found:
        raise DataError(
            f"No name on the species list ({some(unmatched) or 'it is empty'}) is one of the "
            f"model's ({some(taxon.name for taxon in taxa)})."
        )
    return Checklist(frozenset(taxa[i].label for i in found), tuple(unmatched))


def _readings(text: str) -> Iterator[str]:
    """The text, and then the names within it, without author, subspecies, count or remark."""
    yield text
    yield from _SEPARATOR.split(text)
    yield from (match[0] for match in _BINOMIAL.finditer(text))


def _first(index: NameIndex, names: Iterable[str]) -> set[int]:
    return set(next(filter(None, (index.find(name) for name in names if name.strip())), ()))
