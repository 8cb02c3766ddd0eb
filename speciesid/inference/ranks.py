"""The one step from scores to an answer: unknown, a class, or the rank above that is sure."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from speciesid.inference.prediction import Answer, Candidate, names_of
from speciesid.store.classifier import Floats
from speciesid.store.config import Thresholds
from speciesid.taxa.taxon import BROAD, Rank, Taxon, taxa_by_name

_ROLL_UP: tuple[Rank, ...] = ("species", "genus", "family")


class Ranks:
    def __init__(self, taxa: Sequence[Taxon]) -> None:
        self._taxa = taxa
        # Breeds speak for their species, and species for a class that is their genus or family.
        self._members: dict[str, list[int]] = defaultdict(list)
        for position, taxon in enumerate(taxa):
            for name in filter(None, {taxon.name, *map(taxon.ancestor, _ROLL_UP)}):
                self._members[name].append(position)
        self._rungs: list[tuple[Rank, list[str | None], list[int]]] = []
        wild = [taxon.rank != "none" and not taxon.not_wildlife for taxon in taxa]
        for rank in _ROLL_UP:
            # Nobody is to be recorded as an ape, because a person looked a little like one.
            names = [t.ancestor(rank) if ok else None for t, ok in zip(taxa, wild, strict=True)]
            # Scores add up to 1, so a rank that all classes share would be sure of any photo.
            if len(set(compress(names, wild))) > 1:
                numbers = {
                    name: number for number, name in enumerate(dict.fromkeys([None, *names]))
                }
                self._rungs.append((rank, list(numbers), [numbers[name] for name in names]))

    @cached_property
    def _by_name(self) -> dict[str, Taxon]:
        return taxa_by_name(self._taxa)

    def likeliest(self, scores: Floats) -> tuple[Taxon, float]:
        taxon = self._taxa[int(scores.argmax())]
        return taxon, _rounded(scores[self._members[taxon.name]].sum())

    def decide(self, scores: Floats, familiarity: float, thresholds: Thresholds) -> Answer:
        if familiarity < thresholds.familiarity:
            return Answer(status="unknown", reason="Unlike the photos that the model learnt from.")
        taxon, confidence = self.likeliest(scores)
        needed, broad = _needed(taxon.rank, thresholds), taxon.rank in BROAD
        if confidence >= needed:
            return Answer(
                **names_of(taxon),
                confidence=confidence,
                reason=f"The model learnt {taxon.label} as a whole {taxon.rank}."
                if broad
                else None,
            )
        doubt = f"{taxon.name} has {share(confidence)}, and needs {100 * needed:g}%."
        for rank, names, numbers in self._rungs:
            totals = np.bincount(numbers, scores, len(names))
            totals[0] = 0  # The classes that have no such rank.
            if totals.max() >= _needed(rank, thresholds):
                return Answer(
                    **names_of(self._by_name[names[totals.argmax()] or ""]),
                    confidence=_rounded(totals.max()),
                    reason=f"Sure only of the {rank}: {doubt}",
                )
        return Answer(status="unknown", reason=f"Not sure: {doubt}")

    def candidates(self, scores: Floats, count: int) -> tuple[Candidate, ...]:
        return tuple(
            Candidate(
                label=(taxon := self._taxa[i]).label,
                name=taxon.name,
                scientific_name=taxon.scientific_name,
                common_name=taxon.common_name,
                current_name=taxon.current_name,
                rank=taxon.rank,
                probability=_rounded(scores[i]),
            )
            for i in np.argsort(-scores, kind="stable")[:count]
        )


def _needed(rank: Rank, thresholds: Thresholds) -> float:
    """A species that the model lacks often looks just like one of another genus, so claiming a
    genus takes the most."""
    own = thresholds.genus if rank == "genus" else thresholds.family if rank in BROAD else 0
    return max(own, thresholds.confidence)


def is_right(answer: Answer, truth: Taxon) -> bool:
    return answer.name in (truth.name, truth.order, *map(truth.ancestor, _ROLL_UP))


def share(probability: float) -> str:
    """Rounded down, so that it claims neither certainty nor a threshold that it missed."""
    return f"{min(int(probability * 1000 + 1e-6), 999) / 1000:.1%}"


def _rounded(probability: np.floating) -> float:
    return min(1.0, round(float(probability), 6))
