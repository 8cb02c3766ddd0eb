"""Checklists as people save them, matched to a model's classes."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import combinations
from typing import NamedTuple, TypeAlias, cast

from speciesid.errors import DataError, some
from speciesid.progress import log
from speciesid.spreadsheet import (
    EMPTY,
    TableFile,
    TableLike,
    is_table,
    is_workbook,
    plain_heading,
    read_cells,
    report_ignored,
    table_file,
)
from speciesid.taxonomy.languages import Languages
from speciesid.taxonomy.names import NameIndex, name_key, ranked
from speciesid.taxonomy.taxon import BROAD, Taxon

_HEADING = re.compile(
    r"(primary)?(scientific|sci|latin|common|com|english|vernacular|species|taxon)names?"
    r"(avilist|ioc)?|species|taxon|binomial|label|scientific|latin|english|common"
)
_SCIENTIFIC_HEADING = re.compile(r"sci|latin|binomial")
_MARKUP = re.compile(r"<[^<>]{1,80}>|\*|^\W*(\[[ xX]?\])?[\W\d]*(?:[xX] )?| [xX]\d*$")
# BirdNET joins a scientific and a common name with an underscore.
_SEPARATOR = re.compile(
    r"[()\[\]:=]|\s[-\u2013\u2014]\s|\s\d+\b|(?<=[a-z])_(?=[^\W\da-z])|\sspp?\b\.?"
)
_BINOMIAL = re.compile(r"(?<![^\W_])([A-Z][a-z]+)[ _]([a-z]{3,})(?![^\W_])")
LATIN = re.compile(r"\w+(a|[aeiuy]s|um|ps|[ox])[ _]\w+(a|ae|[eiou]s|um|[ae]ns|ps|or|[iox])")
_HYBRID_OR_PAIR = re.compile(r"\s[x\u00d7]\s|/")
_TAG = re.compile(r"<[^<>]{1,80}>")
_UNIDENTIFIED = re.compile(r"\sspp?\b")
_MOST_REPORTED = 100
_NO_NAME = Taxon("")
_WORD = re.compile(r"[^\W\d]{2}|^[^\W\d]")


@dataclass(frozen=True)
class Checklist:
    labels: frozenset[str]
    """The classes that the list names."""
    unmatched: tuple[str, ...]
    """The entries that name no class."""

    @property
    def lacking(self) -> float:
        """The share of the list that the model lacks."""
        return len(self.unmatched) / (len(self.unmatched) + len(self.labels))


SpeciesList: TypeAlias = "Checklist | TableLike | Iterable[str]"


class Entry(NamedTuple):
    names: tuple[str, ...]
    """The one or more that its row gives."""
    scientific: str | None = None
    """The one of them that a heading calls scientific."""
    may_be_title: bool = False


def read_checklist(path: TableFile) -> list[Entry]:
    tables = [
        [cells for _, cells in rows if any(cells) and not cells[0].startswith("# ")]
        for rows in read_cells(path)
    ]
    if is_workbook(path) and len(tables) > 1:
        tables = [rows for rows in tables if any(map(_name_columns, rows))] or tables
        if len(tables) > 1:
            raise DataError(f"{path} has several sheets that could be the list. Keep one.")
    rows = max(tables, key=lambda rows: sum(len(cells) > 1 for cells in rows), default=[])
    start = next((i for i, cells in enumerate(rows) if _name_columns(cells)), None)
    if start is None:
        if len(rows) == 1:  # The whole list is on one line.
            rows = [[cell] for cell in rows[0]]
        # eBird's bar charts begin with captions, and a row of months.
        entries = [_entry(cells, title=cells[0].endswith(":") or not cells[0]) for cells in rows]
    else:
        header, columns = rows[start], _name_columns(rows[start])
        report_ignored(path, [cell for i, cell in enumerate(header) if cell and i not in columns])
        latin = [i for i in columns if _SCIENTIFIC_HEADING.search(header[i].casefold())]
        entries = [_entry(cells, title=True) for cells in rows[:start]]
        for cells in rows[start + 1 :]:
            named = {i: cells[i] for i in columns if i < len(cells) and cells != header}
            entries.append(_entry(named.values(), named.get(latin[0]) if latin else None))
    return [entry for entry in entries if entry.names]


def _name_columns(header: list[str]) -> list[int]:
    headings = list(map(plain_heading, header))
    columns = [i for i, heading in enumerate(headings) if _HEADING.fullmatch(heading)]
    return columns or [i for i, heading in enumerate(headings) if heading == "name"]


def _entry(cells: Iterable[str], scientific: str | None = None, title: bool = False) -> Entry:
    names = tuple(cell for cell in cells if cell not in EMPTY and _WORD.search(cell))
    return Entry(names, scientific if scientific in names else None, title)


def _entries(species: "TableLike | Iterable[str]") -> list[Entry]:
    if is_table(species):
        return read_checklist(table_file(species))
    names = map(str, cast(Iterable[str], species))
    return [Entry((name,)) for name in names if name not in {"None", *EMPTY}]


def listed_taxa(species: "TableLike | Iterable[str]") -> list[Taxon]:
    """A class for each entry, with a scientific name if it has one."""
    entries = [entry for entry in _entries(species) if not entry.may_be_title]
    if skipped := [e.names[0] for e in entries if any(map(_is_several_species, e.names))]:
        log.warning(f"Left out hybrids and either-or names: {some(skipped)}.")
    entries = [entry for entry in entries if entry.names[0] not in skipped]
    taxa = [_taxon_of(entry, LATIN) for entry in entries]
    # In a list of scientific names, those with unusual endings are such too.
    if 2 * sum(bool(taxon.scientific_name) for taxon in taxa) > len(taxa):
        taxa = [
            t if t.scientific_name else _taxon_of(e, _BINOMIAL)
            for t, e in zip(taxa, entries, strict=True)
        ]
    return list({name_key(t.label): t for t in reversed(taxa) if t.label}.values())[::-1]


def _taxon_of(entry: Entry, form: re.Pattern[str]) -> Taxon:
    names = [_MARKUP.sub("", name).strip() for name in entry.names]
    parts = [
        part.strip() for name in names for part in _SEPARATOR.split(name) if _WORD.search(part)
    ]
    shaped = (p for p in parts if (m := _BINOMIAL.match(p)) and form.fullmatch(m[0]))
    if not (scientific := entry.scientific or next(shaped, None)):
        return Taxon(names[0])
    common = next((p for p in parts if p not in scientific and not re.search(r"\d", p)), None)
    taxon = ranked(Taxon("", scientific, common))
    return replace(taxon, label=taxon.name)


def checklist_for(
    taxa: Sequence[Taxon], species: SpeciesList, languages: Languages, language: str | None = None
) -> Checklist:
    """Match a table or some names to the classes, and report those that match none."""
    if isinstance(species, Checklist):
        if not species.labels <= {taxon.label for taxon in taxa}:
            raise DataError(f"This checklist ({some(sorted(species.labels))}) is another model's.")
        return species
    entries = _entries(species)
    matcher = _Matcher(taxa)
    foreign = [name for entry in entries if not matcher.classes(entry) for name in entry.names]
    texts = [text for name in foreign for text in _readings(_MARKUP.sub("", name))]
    if (named := languages.with_aliases(taxa, texts, language)) is not taxa:
        matcher = _Matcher(named)
    result = _matched(entries, matcher)
    log.info(f"The species list names {len(result.labels)} of the {len(taxa)} classes.")
    if missing := result.unmatched:
        text = f"Names that match no class ({len(missing):,}): {some(missing, _MOST_REPORTED)}"
        log.warning(textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False))
    return result


def _matched(entries: Iterable[Entry], matcher: "_Matcher") -> Checklist:
    taxa, rows = matcher.taxa, list(dict.fromkeys(entries))
    if any(map(matcher.holds_several, rows)):
        rows = list(dict.fromkeys(Entry((name,)) for row in rows for name in row.names))
    matches = {row: matcher.classes(row) for row in rows}
    if not any(classes for row, classes in matches.items() if row.may_be_title):
        matches = {row: classes for row, classes in matches.items() if not row.may_be_title}
    unmatched = [_TAG.sub("", " / ".join(row.names)) for row, found in matches.items() if not found]
    if not (found := set().union(*matches.values())):
        raise DataError(
            f"No name on the species list ({some(unmatched) or 'it is empty'}) is one of the "
            f"model's ({some(taxon.name for taxon in taxa)})."
        )
    return Checklist(frozenset(taxa[i].label for i in found), tuple(unmatched))


class _Matcher:
    def __init__(self, taxa: Sequence[Taxon]) -> None:
        self.taxa = taxa
        self._index = NameIndex(
            [replace(t, aliases=t.aliases + t.includes) if t.includes else t for t in taxa]
        )
        self._genera = NameIndex([taxon if taxon.rank == "genus" else _NO_NAME for taxon in taxa])
        self._known_genera = {taxon.ancestor("genus") for taxon in taxa}

    def holds_several(self, entry: Entry) -> bool:
        """Whether two of its names of one kind, common or scientific, are of different classes."""
        kinds = [(bool(self._binomial(name)), self._named(name)) for name in entry.names]
        pairs = combinations([] if entry.scientific else kinds, 2)
        return any(one == other and a and b and not a & b for (one, a), (other, b) in pairs)

    def classes(self, entry: Entry) -> set[int]:
        """The scientific name decides. A common name may stand in if only the genus differs."""
        names = entry.names
        if entry.scientific and (found := self._named(entry.scientific)):
            return found
        found = {position for name in names for position in self._named(name)}
        found = found or self._named(" ".join(reversed(names)))  # As in an index: "Roller, Indian".
        binomial = _BINOMIAL.search(entry.scientific or "") or self._binomial(", ".join(names))
        if not binomial or any(map(_is_several_species, names)):
            return set() if binomial else found
        agreeing = {i for i in found if _may_be(self.taxa[i], binomial[2])}
        # A species that the model lacks may lie within a class that is a whole genus.
        return set(self._index.find(binomial[0]) or agreeing or self._genera.find(binomial[1]))

    def _binomial(self, text: str) -> re.Match[str] | None:
        """Common names in sentence case have the same shape, but not the same endings."""
        matches = _BINOMIAL.finditer(text)
        return next(
            (m for m in matches if m[1] in self._known_genera or LATIN.fullmatch(m[0])), None
        )

    def _named(self, name: str) -> set[int]:
        """By the text, or else a name within it, without author, subspecies, count or remark."""
        if _is_several_species(name := _MARKUP.sub("", name)):
            return set()
        found = next(filter(None, map(self._index.find, _readings(name))), [])
        if _UNIDENTIFIED.search(name) and not self._index.find(name):
            return {i for i in found if self.taxa[i].rank in BROAD}
        return set(found)


def _readings(name: str) -> list[str]:
    parts = [name, *_SEPARATOR.split(name), *(m[0] for m in _BINOMIAL.finditer(name))]
    return [part for part in parts if part.strip()]


def _is_several_species(name: str) -> bool:
    """A hybrid or an either-or, unless that is only of subspecies."""
    plain = re.sub(r"\(.*?\)|\[.*?\]", "", _TAG.sub("", name))
    return bool(
        _HYBRID_OR_PAIR.search(re.sub(r"([A-Z][a-z]+ [a-z]+) [a-z]+/[a-z/]+", r"\1", plain))
    )


def _may_be(taxon: Taxon, epithet: str) -> bool:
    """A species that moves to another genus keeps its epithet, though not always its ending."""
    if taxon.rank in BROAD or not (own := (taxon.scientific_name or "").split()[1:2]):
        return True
    return SequenceMatcher(None, own[0], epithet).ratio() >= 0.75 and own[0][:3] == epithet[:3]
