"""The answer for one photo, and the one step from scores to that answer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from speciesid.store.config import Calibration
from speciesid.store.folder import Floats
from speciesid.taxa.taxon import Rank, Taxon


@dataclass(frozen=True, kw_only=True)
class Candidate:
    label: str
    name: str
    scientific_name: str | None
    common_name: str | None
    current_name: str | None
    rank: Rank
    probability: float


@dataclass(frozen=True, kw_only=True)
class Prediction:
    path: str | None
    status: Literal["identified", "unknown", "error"]
    name: str | None = None
    common_name: str | None = None
    current_name: str | None = None
    rank: Rank | None = None
    confidence: float | None = None
    candidates: tuple[Candidate, ...] = ()
    notes: tuple[str, ...] = ()
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The JSONL record."""
        record = asdict(self)
        return record | {key: list(record[key]) for key in ("candidates", "notes")}


def probabilities(logits: Floats, calibration: Calibration) -> Floats:
    powers = np.exp((logits - logits.max(axis=-1, keepdims=True)) / calibration.temperature)
    result: Floats = powers / powers.sum(axis=-1, keepdims=True)
    return result


class Answerer:
    def __init__(self, taxa: Sequence[Taxon], notes: tuple[str, ...] = ()) -> None:
        self._taxa, self._notes = taxa, notes
        self._classes_of: dict[str, list[int]] = defaultdict(list)
        for position, taxon in enumerate(taxa):
            self._classes_of[taxon.name].append(position)

    def answer(self, path: str | None, scores: Floats, top_k: int) -> Prediction:
        ranked = np.argsort(-scores, kind="stable")[:top_k]
        best = self._taxa[ranked[0]]
        return Prediction(
            path=path,
            status="identified",
            name=best.name,
            common_name=best.common_name,
            current_name=best.current_name,
            rank=best.rank,
            notes=self._notes,
            # Classes such as breeds share a species, and each of them speaks for it.
            confidence=_rounded(scores[self._classes_of[best.name]].sum()),
            candidates=tuple(_candidate(self._taxa[i], _rounded(scores[i])) for i in ranked),
        )


def _candidate(taxon: Taxon, probability: float) -> Candidate:
    return Candidate(
        label=taxon.label,
        name=taxon.name,
        scientific_name=taxon.scientific_name,
        common_name=taxon.common_name,
        current_name=taxon.current_name,
        rank=taxon.rank,
        probability=probability,
    )


def _rounded(probability: np.float32) -> float:
    return min(1.0, round(float(probability), 6))
