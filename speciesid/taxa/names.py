"""Matching names as people type them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from speciesid.taxa.taxon import Taxon

# What word processors and spreadsheets make of an apostrophe and a hyphen.
_TYPED = str.maketrans("\u2018\u2019\u2010\u2013", "''--")


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing, Unicode form or typed punctuation."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    return re.sub(r"[\s_]+", "", folded.translate(_TYPED))


def _loose_key(name: str) -> str:
    return re.sub("[-']", "", name_key(name)).replace("gray", "grey")


class NameIndex:
    """Finds the classes that a label, a scientific or common name, or an alias stands for."""

    def __init__(self, taxa: Sequence[Taxon]) -> None:
        self._by_label = {name_key(taxon.label): i for i, taxon in enumerate(taxa)}
        self._by_name: dict[str, set[int]] = defaultdict(set)
        for i, taxon in enumerate(taxa):
            names = taxon.name, taxon.scientific_name, taxon.common_name, taxon.current_name
            for name in filter(None, (taxon.label, *names, *taxon.aliases)):
                self._by_name[_loose_key(name)].add(i)

    def find(self, name: str) -> list[int]:
        """Class positions. A label means its own class; a species may have several classes."""
        if (key := name_key(name)) in self._by_label:
            return [self._by_label[key]]
        return sorted(self._by_name.get(_loose_key(name), ()))
