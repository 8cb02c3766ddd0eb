"""The contents of a model's config.json. docs/model-format.md is the reference."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from speciesid.plugin.contracts import HubFile, Measurement
from speciesid.plugin.recipe import Count, Pooling, Positive, Size
from speciesid.records import Probability
from speciesid.taxonomy.taxon import Taxon

FORMAT_VERSION = 3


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
    """The least out-of-distribution score."""
    confidence: Probability = 0.0
    genus: Probability = 0.0
    family: Probability = 0.0


@dataclass(frozen=True, kw_only=True)
class EarlyExit:
    """A forward pass at a smaller size. It answers if its probability reaches `threshold`."""

    size: Size
    threshold: Probability
    calibration: Calibration
    classes: Count | None = None
    """If set, it answers only for this many classes: the threshold was not tried on later ones."""


@dataclass(frozen=True, kw_only=True)
class EnsembleMember:
    """One more frozen backbone, for the best quality."""

    architecture: Architecture
    calibration: Calibration


@dataclass(frozen=True, kw_only=True)
class Ranges:
    """A class's weight at a place: how often it is seen there, over how often in the world."""

    prior: str
    here: float = 0.65
    world: float = 0.0
    """The powers to which the two are raised."""


class Epoch(Struct, frozen=True, omit_defaults=True):
    phase: int | float
    loss: float
    accuracy: float
    valid_loss: float | None = None
    valid_accuracy: float | None = None


class Score(Struct, frozen=True, kw_only=True, omit_defaults=True):
    method: str = "Test split"
    accuracy: float
    top5_accuracy: float | None = None
    images: int


class TrainingFacts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """For the reader. Prediction uses none of them."""

    speciesid: str = ""
    recipe: dict[str, Any] = {}
    engine: str = ""
    images: int = 0
    field_images: int = 0
    steps: tuple[int, ...] = ()
    history: tuple[Epoch, ...] = ()
    held_out: Score | None = None
    test: Score | None = None
    reasons: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    photo_hashes: str = ""
    """The starts of some training files' SHA-256, by which `evaluate` knows them again."""
    credit: str | UnsetType | None = UNSET


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    format_version: int = FORMAT_VERSION
    weights_sha256: str = ""
    architecture: Architecture
    calibration: Calibration = Calibration()
    thresholds: Thresholds = Thresholds()
    best_thresholds: Thresholds | None = None
    """For the best quality, if it has its own."""
    glance: EarlyExit | None = None
    extras: tuple[EnsembleMember, ...] = ()
    subject_size: Annotated[float, Meta(gt=0, le=1)] | None = None
    """How much of a typical training photo's side the subject takes. None: never crop."""
    locator: Architecture | None = None
    """A small network that finds the subject, so that the main one runs once."""
    ranges: Ranges | None = None
    """Used whenever a photo's place is known."""
    prompts: tuple[str, ...] = ()
    """For a model from names: what its classes' rows were made of."""
    measurements: tuple[Measurement, ...] = ()
    notes: tuple[str, ...] = ()
    """Stated with every result."""
    training: TrainingFacts = field(default_factory=TrainingFacts)
    taxa: Annotated[tuple[Taxon, ...], Meta(min_length=2)]

    def head_names(self) -> list[str]:
        """As the tensors have them, in the order of `Model.heads`."""
        extras = [f"extra{number}" for number, _ in enumerate(self.extras, 1)]
        return ["classifier", *(["glance"] if self.glance else []), *extras]
