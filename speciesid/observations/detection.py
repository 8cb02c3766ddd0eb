"""What a detector made of a photo."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from speciesid.images.box import Box

Category = Literal["animal", "person", "vehicle"]


@dataclass(frozen=True, slots=True)
class Detection:
    category: Category
    confidence: Annotated[float, Meta(ge=0, le=1)]
    box: Box
    photo: int = 0
    """In a record of several photos, the position of its own."""


@dataclass(frozen=True, slots=True)
class Detector:
    name: str | None
    threshold: float
    """A detection below this gets no record of its own."""
