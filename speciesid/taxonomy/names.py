"""Names as people type them: matching them, and reading scientific ones."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from speciesid.taxonomy.taxon import BROAD, Rank, Taxon

# What word processors and spreadsheets make of an apostrophe and a hyphen.
_TYPED = str.maketrans("\u2018\u2019\u2010\u2013", "''--")
_POSSESSIVE = re.compile(r"['\u2019]s\b")


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing, Unicode form or typed punctuation."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    return _without(r"[\s_]+", folded.translate(_TYPED))


def loose_key(name: str) -> str:
    return _without("[-' ]+", name_key(name)).replace("gray", "grey")


def _without(gaps: str, text: str) -> str:
    """A gap between digits stays, since 1_12 is not 11_2."""
    if not re.search(r"\d", text):
        return re.sub(gaps, "", text)
    return re.sub(rf"(?<=\d)({gaps})(?=\d)|{gaps}", lambda gap: " " if gap[1] else "", text)


NO_NAME = (
    r"(unknown|unidentified|unsure|not sure|no idea|n ?/? ?a|nan|none|null|unbekannt|inconnu)"
    r"( (sp|species|bird|animal))?[.?!]*|[-?.,_ ]*"
)
"""What people type when they cannot tell. The review page uses this pattern too."""


def is_no_name(text: str) -> bool:
    return bool(re.fullmatch(NO_NAME, text.casefold()))


def unnumbered(label: str) -> str:
    """Published data sets have labels such as 047.American_Goldfinch."""
    return re.sub(r"^\d+\. ?(?=[^\W\d_])", "", label)


class NameIndex:
    """Finds the classes that a label, a scientific or common name, or an alias stands for."""

    def __init__(self, taxa: Sequence[Taxon], labels: bool = True) -> None:
        """Without `labels`, only names count that mean the same outside the classes' data set."""
        self._by_label: dict[str, list[int]] = defaultdict(list)
        self._exact = {taxon.label: i for i, taxon in enumerate(taxa) if labels}
        self._by_name: dict[str, set[int]] = defaultdict(set)
        for i, taxon in enumerate(taxa):
            names = [taxon.name, taxon.scientific_name, taxon.common_name, taxon.current_name]
            # The label and aliases of a class that mixes species may each name one of them.
            if labels or taxon.rank not in BROAD:
                names += [taxon.label, *taxon.aliases]
            if labels:
                self._by_label[name_key(taxon.label)].append(i)
            for name in set(filter(None, names)):
                for form in {name, _POSSESSIVE.sub("", name)}:
                    self._by_name[loose_key(form)].add(i)

    def find(self, name: str) -> list[int]:
        """Class positions. A label means its own class; a species may have several classes."""
        if name in self._exact:
            return [self._exact[name]]
        if found := self._by_label.get(name_key(name)):
            return found
        keys = loose_key(name), loose_key(unnumbered(name))
        return sorted(self._by_name.get(keys[0]) or self._by_name.get(keys[1]) or ())


_PARTICLES = r"(?:d[aeiu]|de[lnr]|della|l[ae]|te[nr]|v[ao]n|zur?)"
_EPITHET = rf"(?!(?:spp?|ssp|subsp|var|cf|aff|sensu|agg|complex|group|{_PARTICLES})\b)[a-z][a-z-]+"
_AUTHOR = rf"(?: \(?(?:{_PARTICLES} |d')*[^\W\da-z].*)?"
QUALIFIER = re.compile(r" (?=sensu |s\. ?(?:l|str?)\.|agg\.|complex$|group$)")
_NAME = re.compile(
    rf"(?P<first>[A-Z][a-z]+)(?:(?P<open> spp?\.?)|(?: \([A-Z][a-z]+\))? (?P<species>{_EPITHET})"
    rf"(?:{_AUTHOR}(?= (?:ssp|subsp)\.))?(?: (?:(?:ssp|subsp)\.? )?(?P<subspecies>{_EPITHET}))?)?"
    rf"{_AUTHOR}"
)
_NOT_ONE_TAXON = re.compile(r"\s[xX\u00d7]\s|/| (?:var|cf|aff)\. ")
# Endings that the codes of nomenclature reserve for a rank.
_ENDINGS: dict[Rank, tuple[str, ...]] = {"family": ("idae", "aceae"), "order": ("iformes", "ales")}
_CERTAIN = re.compile(r"[A-Z][a-z]+(idae|aceae)|.+ \([^\d()]+, (1[789]|20)\d\d\)")


def parse_name(text: str) -> tuple[str, Rank]:
    """The name without its author, and the rank that its form shows."""
    text = " ".join(text.replace("_", " ").split())
    if re.fullmatch(r"[A-Za-z]+( [A-Za-z-]+)?", text):
        text = text.capitalize()
    if _NOT_ONE_TAXON.search(text) or not (match := _NAME.fullmatch(text)):
        return text, "unranked"
    name = " ".join(filter(None, match.group("first", "species", "subspecies")))
    if match["species"]:
        return name, "subspecies" if match["subspecies"] else "species"
    rank = next((rank for rank, ends in _ENDINGS.items() if name.endswith(ends)), None)
    return name, rank or ("genus" if match["open"] else "unranked")


def ranked(taxon: Taxon) -> Taxon:
    """With a plain scientific name, and the rank that it shows if none is given."""
    text = taxon.scientific_name or (taxon.label if _CERTAIN.fullmatch(taxon.label) else None)
    if not text or taxon.rank == "none" or taxon.not_wildlife in ("empty", "vehicle"):
        return taxon
    text, *qualifier = QUALIFIER.split(text, maxsplit=1)
    name, rank = parse_name(text)
    if rank == "unranked":  # A lone word may be a genus, or any rank above.
        rank = next((r for r in ("genus", "family", "order") if getattr(taxon, r) == name), rank)
    return replace(
        taxon,
        scientific_name=name,
        rank=rank if taxon.rank == "unranked" else taxon.rank,
        qualifier=taxon.qualifier or next(iter(qualifier), None),
    )
