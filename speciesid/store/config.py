"""The contents of a model's config.json. docs/model-format.md is the reference."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import Meta

from speciesid.extend.contracts import HubFile, Measurement
from speciesid.extend.recipe import Count, Pooling, Positive, Size
from speciesid.taxa.taxon import Taxon

FORMAT_VERSION = 2

Probability = Annotated[float, Meta(ge=0, le=1)]


@dataclass(frozen=True, kw_only=True)
class PartConfig:
    name: str
    plugin: str
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class BackboneConfig(PartConfig):
    weights: HubFile | None
    pooling: Pooling | None = None
    int8: bool = False


@dataclass(frozen=True, kw_only=True)
class HeadConfig:
    hidden: tuple[Count, ...] = ()
    """The widths of dense layers, each followed by ReLU and batch norm."""
    normalize: bool = True
    """Scale the features to unit length before the classifier."""


@dataclass(frozen=True, kw_only=True)
class Preprocessing:
    size: Size
    mean: tuple[float, float, float]
    std: tuple[Positive, Positive, Positive]


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """Everything between a photo's pixels and the features that the classifier reads."""

    backbone: BackboneConfig
    attention: PartConfig | None = None
    head: HeadConfig = HeadConfig()
    preprocessing: Preprocessing


@dataclass(frozen=True, kw_only=True)
class Calibration:
    temperature: Positive = 1.0
    rarity: float = 0.0
    """A class's bias holds minus this times the log of its photo count."""


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """What an answer must reach. These defaults name every photo."""

    familiarity: Annotated[float, Meta(ge=-1, le=1)] = -1.0
    confidence: Probability = 0.0
    genus: Probability = 0.0
    family: Probability = 0.0


@dataclass(frozen=True, kw_only=True)
class Glance:
    """A first look at a smaller size. Its answer stands if its probability reaches `threshold`."""

    size: Size
    threshold: Probability
    calibration: Calibration
    classes: Count | None = None
    """If set, it answers only for this many classes: the threshold was not tried on later ones."""


@dataclass(frozen=True, kw_only=True)
class Extra:
    """One more frozen backbone, for the best quality."""

    architecture: Architecture
    calibration: Calibration


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    format_version: int = FORMAT_VERSION
    weights_sha256: str = ""
    architecture: Architecture
    calibration: Calibration = Calibration()
    thresholds: Thresholds = Thresholds()
    best_thresholds: Thresholds | None = None
    """For the best quality, if it has its own."""
    glance: Glance | None = None
    extras: tuple[Extra, ...] = ()
    subject_size: Annotated[float, Meta(gt=0, le=1)] | None = None
    """How much of a typical training photo's side the subject takes. None: never crop."""
    measurements: tuple[Measurement, ...] = ()
    notes: tuple[str, ...] = ()
    """Stated with every result."""
    training: dict[str, Any] = field(default_factory=dict)
    """Facts for the reader. Prediction uses none of them."""
    taxa: Annotated[tuple[Taxon, ...], Meta(min_length=2)]

    def classifier_names(self) -> list[str]:
        extras = [extra_name(position) for position in range(len(self.extras))]
        return ["classifier", *(["glance"] if self.glance else []), *extras]


def extra_name(position: int) -> str:
    return f"extra{position + 1}"
