"""How many photos get a name, how many names are right, and how true the confidence is."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from speciesid.models.config import Thresholds
from speciesid.models.vectors import Floats
from speciesid.pipeline.decide import Rules
from speciesid.taxonomy.rollup import covers
from speciesid.taxonomy.taxon import Taxon

_CURVE = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_BINS = 15


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """Shares at one threshold. One with nothing to count is None."""

    threshold: float
    named: float | None
    """Photos of the model's classes that get a name at any rank."""
    precision: float | None
    named_species: float | None
    """Those named at no higher rank than species."""
    species_precision: float | None
    unlisted_named: float | None
    """Photos of classes that the model lacks."""
    unlisted_named_species: float | None


class CoverageTally:
    def __init__(self, rules: Rules, own: Thresholds) -> None:
        self._in_use = rules.thresholds.confidence
        settings = {level: replace(own, confidence=level) for level in _CURVE}
        settings |= {0.0: Thresholds(), self._in_use: rules.thresholds}
        self._rules = {level: replace(rules, thresholds=each) for level, each in settings.items()}
        self._counts: dict[float, Counter[str]] = defaultdict(Counter)
        self._overconfidence = np.zeros(_BINS)

    def add(self, scores: Floats, ood_score: float, truths: Sequence[Taxon]) -> None:
        """`truths` is empty for a photo of a class that the model lacks."""
        group = "listed" if truths else "unlisted"
        for level, rules in self._rules.items():
            answer = rules.answer(scores, ood_score)
            right = any(covers(answer.name, truth) for truth in truths)
            counts = self._counts[level]
            counts[group] += 1
            if answer.name:
                for depth in ["any"] if answer.reason_code else ["any", "species"]:
                    counts[f"{group} {depth}"] += 1
                    counts[f"right {depth}"] += right
            if truths and not level and answer.confidence is not None:
                place = min(int(answer.confidence * _BINS), _BINS - 1)
                self._overconfidence[place] += answer.confidence - right

    def calibration_error(self) -> float:
        return float(np.abs(self._overconfidence).sum() / self._counts[0]["listed"])

    def in_use(self) -> Coverage:
        return self._at(self._in_use)

    def curve(self) -> list[Coverage]:
        return [self._at(level) for level in sorted(self._rules)]

    def _at(self, level: float) -> Coverage:
        def share(part: str, whole: str) -> float | None:
            counts = self._counts[level]
            return counts[part] / counts[whole] if counts[whole] else None

        return Coverage(
            threshold=level,
            named=share("listed any", "listed"),
            precision=share("right any", "listed any"),
            named_species=share("listed species", "listed"),
            species_precision=share("right species", "listed species"),
            unlisted_named=share("unlisted any", "unlisted"),
            unlisted_named_species=share("unlisted species", "unlisted"),
        )
