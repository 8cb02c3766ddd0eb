"""A recipe is data: what network to build, and how to train it. docs/training.md explains each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from msgspec import Meta

Pooling = Literal["avg", "max"]
Augmentation = Literal[
    "crop",
    "rotate",
    "translate",
    "zoom",
    "flip_horizontal",
    "flip_vertical",
    "brightness",
    "contrast",
    "saturation",
    "hue",
    "gridmask",
]
Count = Annotated[int, Meta(ge=1)]
Size = Annotated[int, Meta(ge=16, le=4096)]
Share = Annotated[float, Meta(ge=0, lt=1)]
Positive = Annotated[float, Meta(gt=0, lt=1e9)]


@dataclass(frozen=True, kw_only=True)
class Phase:
    epochs: Count
    unfreeze: tuple[str, ...] = ("*",)
    """The backbone's layers to train, by name or pattern. The head always trains."""
    freeze_first: Share = 0.0
    """The share of the backbone's layers, from the input on, that stays frozen all the same."""
    small_first: Share = 0.0
    """The share of the steps, from the start, in which a CPU trains on smaller pictures."""
    freeze_batch_norm: bool = False
    optimizer: Literal["adamw", "adam"] = "adamw"
    learning_rate: Positive = 1e-3
    weight_decay: Share = 0.0
    schedule: Literal["constant", "cosine", "plateau"] = "constant"
    warmup: Share = 0.0
    final_rate: Share = 0.0
    """Where the cosine ends, as a share of the learning rate."""
    plateau_factor: Share = 0.2
    plateau_patience: Count = 3
    patience: Count | None = None
    """Stop after this many epochs without a lower validation loss."""
    keep: Literal["last", "best"] = "last"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    description: str = ""
    backbone: str
    backbone_options: Mapping[str, Any] = field(default_factory=dict)
    candidates: tuple[str, ...] = ()
    """Backbones to cross-validate frozen, cheapest first. The best takes `backbone`'s place."""
    frozen_candidates: tuple[str, ...] = ()
    """More of them, which are too large to fine-tune."""
    crop: Literal["no", "yes", "try"] = "no"
    """Whether to learn from, and later to name, a crop of each photo's subject."""
    pretrained: bool = True
    attention: str | None = None
    attention_options: Mapping[str, Any] = field(default_factory=dict)
    pooling: Pooling | None = None
    image_size: Size | None = None
    """None takes the backbone's own."""
    glance_size: Size | None = None
    """A smaller size for an early exit. Only the photos that stay unsure get `image_size`."""
    extra_backbones: tuple[str, ...] | None = None
    """Also frozen, and used only at the best quality."""
    hidden: tuple[Count, ...] = ()
    dropout: tuple[Share, ...] = ()
    """One for each hidden layer, or with none of those, one before the classifier."""
    stochastic_depth: Share = 0.0
    label_smoothing: Share = 0.0
    augmentations: Mapping[Augmentation, Annotated[float, Meta(ge=0, le=180)]] = field(
        default_factory=dict
    )
    batch_size: Annotated[int, Meta(ge=2)] = 32
    validation: Annotated[float, Meta(ge=0, le=0.5)] = 0.1
    minutes: Positive | None = None
    seed: Annotated[int, Meta(ge=0)] = 0
    phases: tuple[Phase, ...] = ()
    """With none, the backbone stays frozen under a cross-validated head."""
