"""Adding up class probabilities to those of species, genera and families."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciesid.taxonomy.taxon import Rank, Taxon

_RANKS: tuple[Rank, ...] = ("species", "genus", "family")


class RollUp:
    def __init__(self, taxa: Sequence[Taxon]) -> None:
        self.taxa = taxa

    def prepare(self) -> None:
        """Thousands of classes take a moment, which is best spent while a network loads."""
        _ = self._members, self._levels

    @cached_property
    def _ancestors(self) -> dict[Rank, list[str | None]]:
        return {rank: [taxon.ancestor(rank) for taxon in self.taxa] for rank in _RANKS}

    @cached_property
    def _members(self) -> dict[str | None, list[int]]:
        """Breeds speak for their species, and species for a class that is their genus or family."""
        members: dict[str | None, list[int]] = defaultdict(list)
        for position, names in enumerate(zip(*self._ancestors.values(), strict=True)):
            for name in {self.taxa[position].name, *names}:
                members[name].append(position)
        return members

    @cached_property
    def _levels(self) -> list[tuple[Rank, list[str], NDArray[np.intp]]]:
        levels, wild = [], [taxon.rank != "none" and not taxon.not_wildlife for taxon in self.taxa]
        for rank, ancestors in self._ancestors.items():
            # Nobody is to be recorded as an ape, because a person looked a little like one.
            names = [(ok and name) or "" for name, ok in zip(ancestors, wild, strict=True)]
            # Scores add up to 1, so a rank that all classes share would be sure of any photo.
            if len(set(compress(names, wild))) > 1:
                numbers = {name: number for number, name in enumerate(dict.fromkeys(["", *names]))}
                levels.append((rank, list(numbers), np.array([numbers[name] for name in names])))
        return levels

    def likeliest(self, scores: NDArray[Any]) -> tuple[Taxon, float]:
        taxon = self.taxa[int(scores.argmax())]
        return taxon, rounded(scores[self._members[taxon.name]].sum())

    def likeliest_above(self, scores: NDArray[Any]) -> Iterator[tuple[Taxon, float]]:
        """The likeliest species, genus and family, in turn."""
        for rank, names, numbers in self._levels:
            totals = np.bincount(numbers, scores, len(names))
            best = 1 + int(totals[1:].argmax())  # The first holds the classes with no such rank.
            members = [self.taxa[position] for position in self._members[names[best]]]
            own = (taxon for taxon in members if taxon.name == names[best])
            taxon = next(own, None) or members[-1].above(rank)
            assert taxon
            yield taxon, rounded(totals[best])


def covers(name: str | None, truth: Taxon) -> bool:
    """Whether an answer of this name is right."""
    return name in (truth.name, truth.order, *map(truth.ancestor, _RANKS))


def rounded(probability: np.floating) -> float:
    return min(1.0, round(float(probability), 6))


def likeliest_first(scores: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The positions of the highest scores, without sorting all the others."""
    least = np.partition(scores, -count)[-count] if 0 < count < len(scores) else -np.inf
    high = np.flatnonzero(scores >= least)
    return high[np.argsort(-scores[high], kind="stable")[:count]]
