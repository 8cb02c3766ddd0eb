"""Listing and searching the classes that a model knows."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from speciesid.records import Weights
from speciesid.taxonomy.names import loose_key
from speciesid.taxonomy.taxon import Taxon

# A species that is less likely to occur at a place is not listed for it, unless searched for.
_LEAST_OCCURRENCE = 0.01


@dataclass(frozen=True, kw_only=True)
class Species:
    taxon: Taxon
    common_name: str | None
    """In the language that was asked for, where it has one."""
    occurrence: float | None = None
    """With a location: the chance that it occurs there, in its best season."""
    out_of_range: bool = False


def list_species(
    taxa: Sequence[Taxon], search: str | None, names: Mapping[str, str], here: Weights | None
) -> list[Species]:
    shares = np.asarray(here.values).tolist() if here else [None] * len(taxa)
    strays = np.zeros(len(taxa), bool) if not here or here.unexpected is None else here.unexpected
    listed = [
        Species(
            taxon=taxon,
            common_name=names.get(taxon.scientific_name or "", taxon.common_name),
            occurrence=share,
            out_of_range=stray,
        )
        for taxon, share, stray in zip(taxa, shares, np.asarray(strays).tolist(), strict=True)
    ]
    if words := [_plain(word) for word in (search or "").split()]:
        listed = [each for each in listed if _has(each, words)]
    elif here:
        listed = [each for each in listed if (each.occurrence or 0) >= _LEAST_OCCURRENCE]
    return sorted(listed, key=lambda each: -(each.occurrence or 0))


def _has(species: Species, words: list[str]) -> bool:
    taxon = species.taxon
    names = {taxon.label, taxon.name, taxon.common_name, taxon.current_name, species.common_name}
    names |= {taxon.family, taxon.order, *taxon.aliases}
    text = _plain("|".join(filter(None, names)))
    return all(word in text for word in words)


def _plain(text: str) -> str:
    parts = unicodedata.normalize("NFD", loose_key(text))
    return parts if parts.isascii() else "".join(c for c in parts if not unicodedata.combining(c))
