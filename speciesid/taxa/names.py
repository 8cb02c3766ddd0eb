"""Matching names as people type them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from speciesid.taxa.taxon import BROAD, Taxon

# What word processors and spreadsheets make of an apostrophe and a hyphen.
_TYPED = str.maketrans("\u2018\u2019\u2010\u2013", "''--")
_POSSESSIVE = re.compile(r"['\u2019]s\b")


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing, Unicode form or typed punctuation."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    return _without(r"[\s_]+", folded.translate(_TYPED))


def _loose_key(name: str) -> str:
    return _without("[-' ]+", name_key(name)).replace("gray", "grey")


def _without(gaps: str, text: str) -> str:
    """A gap between digits stays, since 1_12 is not 11_2."""
    if not re.search(r"\d", text):
        return re.sub(gaps, "", text)
    return re.sub(rf"(?<=\d)({gaps})(?=\d)|{gaps}", lambda gap: " " if gap[1] else "", text)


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
                    self._by_name[_loose_key(form)].add(i)

    def find(self, name: str) -> list[int]:
        """Class positions. A label means its own class; a species may have several classes."""
        if name in self._exact:
            return [self._exact[name]]
        return self._by_label.get(name_key(name)) or sorted(self._by_name.get(_loose_key(name), ()))
