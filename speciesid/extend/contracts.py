"""The four things a plugin can supply: backbones, attention blocks, recipes and tasks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from torch import Tensor, nn

Pooling = Literal["avg", "max"]


@dataclass(frozen=True)
class HubFile:
    """A safetensors file on the Hugging Face Hub."""

    repo: str
    revision: str | None = None
    """A full commit hash. Without one, a model records the commit it was trained from."""
    filename: str = "model.safetensors"
    sha256: str | None = None


@dataclass(frozen=True, kw_only=True)
class BuildArgs:
    """What `Backbone.build` is given."""

    image_size: int
    pooling: Pooling | None = None
    """None asks for the backbone's own pooling."""
    weights: "dict[str, Tensor] | None" = None
    """The tensors of `Backbone.weights`, or None to build without them."""
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Backbone:
    name: str
    build: "Callable[[BuildArgs], nn.Module]"
    """Returns a module from normalised N x 3 x size x size images to N x features."""
    description: str = ""
    weights: HubFile | None = None
    """None means that the backbone starts from scratch."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that a model stores and hands back to `build`."""
    image_size: int = 224
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    int8: bool = False
    """Set only after measuring that 8-bit linear layers cost this backbone no accuracy."""


@dataclass(frozen=True, kw_only=True)
class Attention:
    """A block that takes the place of each squeeze-excitation block of a backbone."""

    name: str
    build: "Callable[[int, nn.Module, Mapping[str, Any]], nn.Module]"
    """Given the channel count, the block it replaces and the options; keeps its input's shape."""
    description: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to make a model from photos."""

    name: str
    backbone: str
    description: str = ""
    attention: str | None = None
    pooling: Pooling | None = None
    image_size: int | None = None
    """None takes the backbone's own."""
    glance_size: int | None = None
    """A smaller size to look at first. Only the photos that stay unsure get `image_size`."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """A named group of taxa, and where its model comes from."""

    name: str
    model: Path | str | None = None
    """A model folder or "hf:owner/name@commit". None: users train their own."""
    description: str = ""
    recipe: str = "quick"
    taxa: Path | None = None
    """A taxon table that gives `finetune --task` the names behind the labels."""
