"""The answer for one animal."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import msgspec

from speciesid.images.box import Box
from speciesid.observations.detection import Detection
from speciesid.store.config import Probability
from speciesid.taxa.taxon import Rank, Taxon, not_wildlife


@dataclass(frozen=True, kw_only=True)
class Candidate:
    label: str
    name: str
    scientific_name: str | None
    common_name: str | None
    current_name: str | None
    rank: Rank
    probability: Probability


@dataclass(frozen=True, kw_only=True)
class Answer:
    status: Literal["identified", "unknown", "empty", "person", "vehicle", "error"]
    name: str | None = None
    common_name: str | None = None
    current_name: str | None = None
    rank: Rank | None = None
    confidence: Probability | None = None
    reason: str | None = None
    """Why the answer is not a species."""
    candidates: tuple[Candidate, ...] = ()
    scientific_name: str | None = None
    kingdom: str | None = None
    phylum: str | None = None
    class_name: str | None = None
    order: str | None = None
    family: str | None = None
    genus: str | None = None


def names_of(taxon: Taxon) -> dict[str, Any]:
    """The fields of an answer that names this taxon."""
    return {
        "status": taxon.not_wildlife or "identified",
        "name": taxon.name,
        "scientific_name": taxon.scientific_name,
        "common_name": taxon.common_name,
        "current_name": taxon.current_name,
        "rank": "none" if taxon.not_wildlife and not taxon.scientific_name else taxon.rank,
        **taxon.lineage(),
    }


@dataclass(frozen=True, kw_only=True)
class Prediction(Answer):
    path: str | None
    box: Box | None = None
    box_confidence: Probability | None = None
    """The detector's, for a box that came from one."""
    detector: str | None = None
    detector_threshold: Probability | None = None
    detections: tuple[Detection, ...] = ()
    """Those that have no record of their own: faint ones, and the boxes of combined photos."""
    before: Answer | None = None
    """The answer from the photo alone, if a species list or measurements were given."""
    photos: tuple[str | None, ...] = ()
    """The photos of one individual that were combined."""
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    error: str | None = None
    captured_at: str | None = None
    latitude: Annotated[float, msgspec.Meta(ge=-90, le=90)] | None = None
    longitude: Annotated[float, msgspec.Meta(ge=-180, le=180)] | None = None
    fingerprint: str | None = None
    photo_id: str | None = None
    photo_ids: tuple[str | None, ...] = ()
    """One for each of `photos`."""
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
        p = replace(msgspec.convert(record, cls))
        # Version 0.3.0 had no status for what is not wildlife.
        if p.status == "unknown" and p.reason == "The detector found no animal.":
            return replace(p, status="empty")
        if p.status == "identified" and not p.scientific_name:
            kind = not_wildlife(p.name, p.common_name if p.rank == "none" else None)
            return replace(p, status=kind) if kind else p
        return p

    def to_dict(self) -> dict[str, Any]:
        """The JSONL record."""
        record = {"path": self.path, **_plain(self)}
        if self.latitude is None:
            del record["latitude"], record["longitude"]
        return record


def _plain(value: Any) -> Any:
    if isinstance(value, Answer | Candidate):
        return {key: _plain(item) for key, item in vars(value).items()}
    if isinstance(value, Detection):
        return {key: _plain(getattr(value, key)) for key in value.__slots__}
    return list(map(_plain, value)) if isinstance(value, tuple) else value
