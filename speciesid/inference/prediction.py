"""The answer for one animal."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec

from speciesid.images.box import Box
from speciesid.taxa.taxon import Rank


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
class Answer:
    status: Literal["identified", "unknown", "error"]
    name: str | None = None
    common_name: str | None = None
    current_name: str | None = None
    rank: Rank | None = None
    confidence: float | None = None
    reason: str | None = None
    """Why the answer is not a species."""
    candidates: tuple[Candidate, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Prediction(Answer):
    path: str | None
    box: Box | None = None
    box_confidence: float | None = None
    """The detector's, for a box that came from one."""
    before: Answer | None = None
    """The answer from the photo alone, if a species list or measurements were given."""
    photos: tuple[str | None, ...] = ()
    """The photos of one individual that were combined."""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    error: str | None = None
    captured_at: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    fingerprint: str | None = None
    verdict: Literal["confirmed", "corrected", "discarded"] | None = None
    """A person's, from the review page."""
    model: str | None = None
    software: str | None = None

    @property
    def maker(self) -> str:
        return f"{self.software or 'speciesid'}, model {self.model or 'not recorded'}"

    @classmethod
    def from_dict(cls, record: object) -> "Prediction":
        # Built again, because msgspec leaves the defaults out of vars().
        return replace(msgspec.convert(record, cls))

    def to_dict(self) -> dict[str, Any]:
        """The JSONL record."""
        record = {"path": self.path, **_plain(self)}
        if self.latitude is None:
            del record["latitude"], record["longitude"]
        return record


def _plain(value: Any) -> Any:
    if isinstance(value, Answer | Candidate):
        return {key: _plain(item) for key, item in vars(value).items()}
    return list(map(_plain, value)) if isinstance(value, tuple) else value
