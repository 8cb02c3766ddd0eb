"""The value that travels through the pipeline, and the record that comes out of it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath, PureWindowsPath
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from speciesid.media.box import WHOLE, Box
from speciesid.taxonomy.taxon import Rank, Taxon, not_wildlife

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from speciesid.media.decode import Photo
    from speciesid.media.formats import ImageInput
    from speciesid.media.metadata import Metadata
    from speciesid.models.vectors import Floats

Probability = Annotated[float, msgspec.Meta(ge=0, le=1)]
Category = Literal["animal", "person", "vehicle"]
ReasonCode = Literal[
    "unfamiliar",
    "unsure",
    "rolled_up",
    "broad_class",
    "excluded",
    "declined",
    "detector",
    "discarded",
]
# Version 0.3.0 had only the prose.
_CODES_BY_START: dict[str, ReasonCode] = {
    "Unlike": "unfamiliar",
    "Not sure": "unsure",
    "Sure only": "rolled_up",
    "The model": "broad_class",
    "Most like": "excluded",
    "The detector": "detector",
    "Discarded": "discarded",
}


@dataclass(frozen=True, slots=True)
class Detection:
    category: Category
    confidence: Probability
    box: Box
    photo: int = 0
    """In a record of several photos, the position of its own."""


@dataclass(frozen=True, slots=True)
class Frame:
    """One of an event's photos."""

    path: str
    captured_at: str | None
    seen: bool
    """Whether it shows what the record is about."""


@dataclass(frozen=True, kw_only=True)
class Weights:
    """What a prior makes of one observation."""

    values: "ArrayLike"
    """For each class. Only their ratios count."""
    allowed: "ArrayLike | None" = None
    """For each class, whether it may be the answer. The others still lower the confidence."""
    unexpected: "ArrayLike | None" = None
    """For each class, whether it is out of range. A clear photo of one is flagged, not renamed."""
    objection: str = "a prior weighs against"
    """Follows "which", where the prior goes against the class that the photo shows."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Observation:
    """A photo, and after detection one thing in it. Each stage passes on a copy with more."""

    source: "ImageInput"
    path: str | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)
    individual: str | None = None
    location: tuple[float, float] | None = field(default=None, repr=False)
    """The latitude and longitude that priors may use: the caller's, or else the photo's."""
    group: int = 0
    """Shared by the observations of one photo, or of one individual's photos."""
    error: str | None = None
    warnings: tuple[str, ...] = ()

    # read
    photo: "Photo | None" = None
    metadata: "Metadata | None" = None
    seconds: float | None = None
    """For a frame of a clip, from its start."""

    # detect, unless the caller has given a box or a detector's file
    box: Box | None = None
    box_confidence: float | None = None
    category: Category | Literal["empty"] = "animal"
    detector: str | None = None
    detector_threshold: float | None = None
    may_miss: bool = False
    detections: tuple[Detection, ...] | None = None
    """All of the photo's. After detection, those that no observation stands for."""

    # classify
    scores: "Floats | None" = None
    """A probability for each class, given that the animal is of one of them."""
    ood_score: float = 1.0
    """The out-of-distribution score: the lower, the less like the training photos."""
    view: Box = WHOLE
    """The last crop that was classified, or in training the one to learn from."""

    # priors
    weights: tuple[Weights, ...] = ()

    # aggregate
    members: tuple["Observation", ...] = ()


@dataclass(frozen=True, kw_only=True)
class Candidate:
    label: str
    name: str
    scientific_name: str | None
    common_name: str | None
    current_name: str | None
    rank: Rank
    probability: Probability


@dataclass(frozen=True, kw_only=True, repr=False)
class Answer:
    status: Literal["identified", "unknown", "empty", "person", "vehicle", "error"]
    name: str | None = None
    common_name: str | None = None
    current_name: str | None = None
    rank: Rank | None = None
    confidence: Probability | None = None
    reason: str | None = None
    """Why the answer is not a species."""
    reason_code: ReasonCode | None = None
    candidates: tuple[Candidate, ...] = ()
    scientific_name: str | None = None
    kingdom: str | None = None
    phylum: str | None = None
    class_name: str | None = None
    order: str | None = None
    family: str | None = None
    genus: str | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._summary()}>"

    def _summary(self) -> str:
        if not self.name:
            return self.status + (f" ({self.reason_code})" if self.reason_code else "")
        common = f" ({self.common_name})" if self.common_name not in (None, self.name) else ""
        sure = "" if self.confidence is None else f", {share(self.confidence)}"
        return f"{self.name}{common}, {self.rank}{sure}"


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


@dataclass(frozen=True, kw_only=True, repr=False)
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
    """The answer from the photo alone, if a prior had a say."""
    out_of_range: bool = False
    """The likeliest class is not known to occur at the place."""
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
    camera: str | None = None
    """A hash of its make, model and serial number."""
    frame_seconds: Annotated[float, msgspec.Meta(ge=0)] | None = None
    """In a clip, the time of the frame that the record shows."""
    event_id: str | None = None
    event_start: str | None = None
    event_end: str | None = None
    individual_count: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """The most that one frame of the event shows."""
    frames: tuple[Frame, ...] = ()

    def _summary(self) -> str:
        text = f"error: {self.error}" if self.error else super()._summary()
        return f"{PurePath(self.path).name}: {text}" if self.path else text

    @property
    def maker(self) -> str:
        return f"{self.software or 'speciesid'}, model {self.model or 'not recorded'}"

    @property
    def seen_in(self) -> list[str]:
        """The files that show what it is about."""
        frames = [frame.path for frame in self.frames if frame.seen]
        return frames or [path for path in self.photos or [self.path] if path]

    @classmethod
    def from_dict(cls, record: object) -> "Prediction":
        # Built again, because msgspec leaves the defaults out of vars().
        p = replace(msgspec.convert(record, cls))
        if (prose := p.reason) and not p.reason_code:
            codes = (code for start, code in _CODES_BY_START.items() if prose.startswith(start))
            p = replace(p, reason_code=next(codes, None))
        # Version 0.3.0 had no status for what is not wildlife.
        if p.status == "unknown" and p.reason_code == "detector":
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


def animal_ids(p: Prediction, position: int = 0) -> list[str]:
    """For the record's photo at `position`: the same after it is renamed, moved or given keywords,
    but not for another photo in its place. Any after the first are as version 0.3.0 had them."""
    path = (p.photos or [p.path])[position]
    # A crop of speciesid's own may move with the model. A detector's box tells animals apart.
    box = list(p.box or ()) if p.box_confidence else None
    picture = p.photo_ids[position] if p.photo_ids else p.photo_id
    moment = [] if p.frame_seconds is None else [float(p.frame_seconds)]
    identities: list[object] = [[picture, box, *moment]] if picture else []
    if p.status in ("empty", "person", "vehicle") and not p.candidates:
        identities.append([path, None])
    else:
        file = [PureWindowsPath(path or "").name, p.fingerprint] if p.fingerprint else path
        identities.append([file, box, *moment])
    # The letter keeps a spreadsheet from taking it for a number.
    return [f"a{hashlib.sha256(ascii(each).encode()).hexdigest()[:23]}" for each in identities]


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) if isinstance(item, _NESTED) else item for item in value]
    own = getattr(value, "__dict__", None) or {key: getattr(value, key) for key in value.__slots__}
    return {key: _plain(item) if isinstance(item, _NESTED) else item for key, item in own.items()}


_NESTED = (tuple, Answer, Candidate, Detection, Frame)


def share(probability: float) -> str:
    """Rounded down, so that it claims neither certainty nor a threshold that it missed."""
    return f"{min(int(probability * 1000 + 1e-6), 999) / 1000:.1%}"
