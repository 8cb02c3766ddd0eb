"""Adding up class probabilities to those of species, genera and families."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciesid.taxonomy.taxon import Rank, Taxon, taxa_by_name

_RANKS: tuple[Rank, ...] = ("species", "genus", "family")


class RollUp:
    def __init__(self, taxa: Sequence[Taxon]) -> None:
        self.taxa = taxa
        # Breeds speak for their species, and species for a class that is their genus or family.
        self._members: dict[str, list[int]] = defaultdict(list)
        for position, taxon in enumerate(taxa):
            for name in filter(None, {taxon.name, *map(taxon.ancestor, _RANKS)}):
                self._members[name].append(position)
        self._levels: list[tuple[list[str], NDArray[np.intp]]] = []
        wild = [taxon.rank != "none" and not taxon.not_wildlife for taxon in taxa]
        for rank in _RANKS:
            # Nobody is to be recorded as an ape, because a person looked a little like one.
            names = [(ok and t.ancestor(rank)) or "" for t, ok in zip(taxa, wild, strict=True)]
            # Scores add up to 1, so a rank that all classes share would be sure of any photo.
            if len(set(compress(names, wild))) > 1:
                numbers = {name: number for number, name in enumerate(dict.fromkeys(["", *names]))}
                self._levels.append((list(numbers), np.array([numbers[name] for name in names])))

    @cached_property
    def _by_name(self) -> dict[str, Taxon]:
        return taxa_by_name(self.taxa)

    def likeliest(self, scores: NDArray[Any]) -> tuple[Taxon, float]:
        taxon = self.taxa[int(scores.argmax())]
        return taxon, rounded(scores[self._members[taxon.name]].sum())

    def likeliest_above(self, scores: NDArray[Any]) -> Iterator[tuple[Taxon, float]]:
        """The likeliest species, genus and family, in turn."""
        for names, numbers in self._levels:
            totals = np.bincount(numbers, scores, len(names))
            best = 1 + int(totals[1:].argmax())  # The first holds the classes with no such rank.
            yield self._by_name[names[best]], rounded(totals[best])


def covers(name: str | None, truth: Taxon) -> bool:
    """Whether an answer of this name is right."""
    return name in (truth.name, truth.order, *map(truth.ancestor, _RANKS))


def rounded(probability: np.floating) -> float:
    return min(1.0, round(float(probability), 6))
