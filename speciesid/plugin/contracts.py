"""What a plugin can supply, besides recipes. docs/hooks.md is the reference."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from speciesid.errors import SpeciesIdError
from speciesid.plugin.recipe import Pooling
from speciesid.records import Detection, Observation, Prediction, Weights
from speciesid.taxonomy.taxon import Taxon

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from torch import Tensor, nn

    from speciesid.media.decode import Photo
    from speciesid.spreadsheet import TableLike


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
    stochastic_depth: float = 0.0
    """For training. A backbone without it may ignore it."""


@dataclass(frozen=True, kw_only=True)
class Backbone:
    name: str
    build: "Callable[[BuildArgs], nn.Module]"
    """Returns a module from normalised N x 3 x size x size images to N x features."""
    description: str = ""
    locate: "Callable[[nn.Module, Tensor], tuple[Tensor, Tensor]] | None" = None
    """Runs that module, and gives its features with N x h x w maps that peak on the subject."""
    weights: HubFile | None = None
    """None means that the backbone starts from scratch."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that a model stores and hands back to `build`."""
    image_size: int = 224
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    int8: bool = False
    """Set only after measuring that 8-bit linear layers cost this backbone no accuracy."""
    max_learning_rate: float | None = None
    """Above this, training destroys what the pretrained weights know."""
    build_text: "Callable[[BuildArgs], Callable[[Sequence[str]], Tensor]] | None" = None
    """For an image-text backbone: returns a function from N texts to N x the same features."""


@dataclass(frozen=True, kw_only=True)
class Attention:
    """A block that takes the place of each squeeze-excitation block of a backbone."""

    name: str
    build: "Callable[[int, nn.Module, Mapping[str, Any]], nn.Module]"
    """Given the channel count, the block it replaces and the options; keeps its input's shape."""
    description: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    inherit: "Callable[[nn.Module, nn.Module, Tensor], None] | None" = None
    """Before fine-tuning: given the new block, the pretrained one and a real input to it."""
    anneal: "Callable[[nn.Module, float], None] | None" = None
    """Before each step, for a block that inherited: given the share of training done."""
    anneals_in_place: bool = False
    """`anneal` changes only the values in the block's tensors, so a CUDA graph can replay it."""
    needs_blocks: bool = True
    """Whether a backbone without squeeze-excitation is an error."""


@dataclass(frozen=True, kw_only=True)
class Archive:
    """A published zip of labelled photos."""

    url: str
    hash: str
    """sha256:DIGEST, or git:DIGEST for a git blob's id."""
    credit: str
    most_megabytes: int = 2000


@dataclass(frozen=True, kw_only=True)
class DataFacts:
    """What a task can tell about a data set from its labels and counts."""

    names: Mapping[str, str] = field(default_factory=dict)
    """Scientific names for labels that do not say what they are."""
    notes: tuple[str, ...] = ()
    """Stated in the model's card and with every result."""
    has_altered_copies: bool = False
    """The training photos hold untraceable copies, so none of them may be held out."""


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """Something an observer can measure, and the values that each species is known to have."""

    name: str
    """With its unit, such as "forearm_mm"."""
    description: str = ""
    ranges: Mapping[str, tuple[float, float]]
    """The lowest and highest value, by any name of a class."""
    tolerance: float
    """The standard deviation of how far true values stray outside a range."""

    def __post_init__(self) -> None:
        if not self.tolerance > 0 or not all(low <= high for low, high in self.ranges.values()):
            raise ValueError(f"{self.name} needs a tolerance above 0, and ranges from low to high")


Counts = Mapping[str, Mapping[str, int]]


@dataclass(frozen=True, kw_only=True)
class Task:
    """A named group of taxa, and where its model comes from."""

    name: str
    description: str = ""
    model: Path | str | None = None
    """A model folder or "hf:owner/name@commit"."""
    archive: Archive | None = None
    """Without a model: the photos from which one is trained on first use."""
    recipe: str = "auto"
    taxa: Path | None = None
    """A taxon table with the names behind the labels of its model and of its own data set."""
    taxonomy: "Callable[[], Iterable[Taxon]] | None" = None
    """Gives the group's accepted taxa, which name the classes of any other data."""
    common_names: Mapping[str, Callable[[], Mapping[str, str]]] = field(default_factory=dict)
    """By language code, what gives common names by scientific name. Every model may use them."""
    notes: tuple[str, ...] | None = None
    """Stated with every result of its ready model, in place of how many classes that has."""
    measurements: tuple[Measurement, ...] = ()
    inspect: Callable[[Counts, Mapping[str, str], Path], DataFacts] | None = None
    """Given photo counts by split and label, the user's names by label, and the data's path."""


Detect = Callable[["Photo"], Iterable[Detection] | None]


@dataclass(frozen=True, kw_only=True)
class DetectorFile:
    """What a detector's result file says of some photos."""

    detections: Sequence[Iterable[Detection] | None]
    """For each photo. None for one that the detector did not see."""
    detector: str | None = None
    threshold: float | None = None


@dataclass(frozen=True, kw_only=True)
class Detector:
    """Finds animals, people and vehicles: in pixels with `build`, or in a file with `read`."""

    name: str
    description: str = ""
    build: Callable[[str | None], Detect] | None = None
    """Given the text after `--detector NAME=`. Its function gives None if it cannot tell."""
    read: Callable[[Path, Sequence[str | None]], DetectorFile] | None = None
    """Given the file after `--detector NAME=`, and every photo's path."""
    threshold: float = 0.2
    may_miss: bool = False
    """A frame in which it finds no animal is then classified whole, and is never called empty."""

    def __post_init__(self) -> None:
        if (self.build is None) == (self.read is None):
            raise ValueError(f"{self.name} needs either `build` or `read`")


Weigh = Callable[[Observation], "Weights | ArrayLike | None"]


@dataclass(frozen=True, kw_only=True)
class Prior:
    """Weighs the classes by what is known besides the picture."""

    name: str
    description: str = ""
    build: Callable[[Sequence[Taxon], Any], Weigh]
    """Given the model's classes, and the value after `--prior NAME=` or None."""
    is_range: bool = False
    """It gives how often each class is seen at `Observation.location`, or without one in the
    whole world, from above 0 to 1. Or None, if it knows none of them. `--location` uses it."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """What a writer is given besides the records."""

    top_k: int
    to_file: bool
    coordinates: bool = False
    root: Path | None = None
    """The folder from which other programs' formats give their paths."""
    is_root_given: bool = False
    """By the user, who thereby asks for folder names in what may be published."""
    link: bool = False
    """Link to photos, and do not copy them."""
    deployments: "TableLike | None" = None
    project: Path | None = None

    def relative(self, path: str | None) -> str:
        if not self.root or not path:
            return Path(path).as_posix() if path else ""
        full, root = (Path(os.path.abspath(each)) for each in (path, self.root))  # noqa: PTH100
        if not full.is_relative_to(root):
            raise SpeciesIdError(f"{full} is not below the root, {root}.")
        return full.relative_to(root).as_posix()


@dataclass(frozen=True, kw_only=True)
class Format:
    name: str
    description: str = ""
    write: Callable[[Iterable[Prediction], Any, Layout], object]
    """Given an open file of its `kind`, or the path of a folder."""
    kind: Literal["text", "binary", "folder", "tree", "sidecars"] = "text"
    suffixes: tuple[str, ...] = ()
    """An output with one of these has this format, unless another is asked for."""
    read: Callable[[Path], Iterable[Prediction]] | None = None
    """Lets `convert` and `review` take a file with one of its suffixes."""
    check: Callable[[Sequence[Taxon]], None] | None = None
    """Given the model's classes before a run. Raises SpeciesIdError if they will not do."""
    top_k: int = 5

    @property
    def is_in_place(self) -> bool:
        """It adds to files that are there, so nothing can be drafted and then moved."""
        return self.kind in ("tree", "sidecars")


@dataclass(frozen=True, kw_only=True)
class Command:
    name: str
    description: str = ""
    run: Callable[..., object]
    """A function as typer takes it, whose parameters are the arguments and options."""
