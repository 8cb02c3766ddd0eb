"""The torch network from pixels to features: normalisation, backbone, attention, hidden layers."""

import hashlib
import os
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path

import torch
from safetensors.torch import load, load_file, save
from torch import Tensor, nn

from speciesid.errors import ModelError, SpeciesIdError, describe, writing
from speciesid.models import hub
from speciesid.models.blueprint import Blueprint, lacking, plugin_of
from speciesid.models.config import Architecture
from speciesid.models.folder import NETWORK_PREFIX, read_network_file
from speciesid.nn.attention import swap_attention
from speciesid.plugin.contracts import BuildArgs
from speciesid.plugin.recipe import Recipe

_FIRST_PROCESS = os.getpid()


class Network(nn.Module):
    """Takes N x height x width x 3 pixels from 0 to 255, and gives N x `width` features."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, backbone: nn.Module, architecture: Architecture, dropout: tuple[float, ...]
    ) -> None:
        super().__init__()
        self.backbone = backbone.eval()
        self.normalize = architecture.head.normalize
        self.max_learning_rate: float | None = None
        self.locate: Callable[[nn.Module, Tensor], tuple[Tensor, Tensor]] | None = None
        self.pretrained: set[nn.Parameter] = set()
        """The backbone's parameters that were loaded or inherited. Only these may be frozen."""
        self.attention: list[nn.Module] = []
        self.annealing: Callable[[nn.Module, float], None] | None = None
        self.can_replay = True
        """False if annealing changes something that a CUDA graph would not see."""
        for name in ("mean", "std"):
            values = torch.tensor(getattr(architecture.preprocessing, name)) * 255
            self.register_buffer(name, values.view(3, 1, 1), persistent=False)
        size = architecture.preprocessing.size
        with torch.no_grad():
            shape = self.backbone_features(torch.zeros(1, size, size, 3)).shape
        if len(shape) != 2:
            raise ValueError(f"it gives {tuple(shape)}, not N x features")
        self.width = shape[1]
        self.hidden = nn.Sequential()
        for width, rate in zip_longest(architecture.head.hidden, dropout):
            if width:
                layers = nn.Linear(self.width, width), nn.ReLU(), nn.BatchNorm1d(width)
                self.hidden.extend(layers)
                self.width = width
            self.hidden.append(nn.Dropout(rate or 0))

    def _images(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std

    def backbone_features(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.backbone(self._images(pixels))
        return features

    def head(self, features: Tensor) -> Tensor:
        features = self.hidden(features).float()
        return nn.functional.normalize(features, dim=1) if self.normalize else features

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.backbone_features(pixels))

    def features_and_maps(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Features, and maps of the subject. Where it cannot be located, a map has one cell."""
        if not self.locate:
            features = self(pixels)
            return features, torch.ones_like(features[:, :1, None])
        features, maps = self.locate(self.backbone, self._images(pixels))
        return self.head(features), maps.float()

    def anneal(self, done: float) -> None:
        if self.annealing:
            for block in self.attention:
                self.annealing(block, done)


def build_network(
    blueprint: Blueprint, recipe: Recipe | None = None, examples: Tensor | None = None
) -> Network:
    """The network in evaluation mode. Its weights are random only if the blueprint names none.

    Training gives its recipe, and some photos on which new blocks can copy pretrained ones.
    """
    if os.getpid() != _FIRST_PROCESS:  # OpenMP would wait for threads that a fork left behind.
        torch.set_num_threads(1)
    architecture = blueprint.architecture
    config = architecture.backbone
    if not (backbone := plugin_of(config).backbone(config.name)):
        raise lacking(config)
    pretrained = None if blueprint.own_weights else config.weights
    try:
        args = BuildArgs(
            image_size=blueprint.size,
            pooling=config.pooling,
            weights=load_file(hub.fetch(pretrained)[0]) if pretrained else None,
            options=config.options,
            stochastic_depth=recipe.stochastic_depth if recipe else 0,
        )
        if not isinstance(module := backbone.build(args), nn.Module):
            raise TypeError(f"`build` gave {type(module).__name__}, not a torch module")
        network = Network(module, architecture, recipe.dropout if recipe else ())
        network.max_learning_rate = backbone.max_learning_rate if pretrained else None
        network.locate = None if config.pooling else backbone.locate
        network.pretrained = set(module.parameters()) if pretrained else set()
        if architecture.attention:
            show = None if examples is None or not pretrained else lambda: network.eval()(examples)
            network.attention, heir = swap_attention(network.backbone, architecture, show)
            if heir:
                network.annealing, network.pretrained = heir.anneal, set(module.parameters())
                network.can_replay = not heir.anneal or heir.anneals_in_place
        if blueprint.own_weights:
            tensors = load(read_network_file(blueprint.own_weights, blueprint.own_sha256))
            network.load_state_dict(
                {
                    name.removeprefix(NETWORK_PREFIX): tensor
                    for name, tensor in tensors.items()
                    if name.startswith(NETWORK_PREFIX)
                }
            )
    except SpeciesIdError:
        raise
    except Exception as error:  # A plugin's code, or weights that do not fit it.
        blocks = f"with the attention {block.name!r} " if (block := architecture.attention) else ""
        raise ModelError(
            f"Cannot build the backbone {config.name!r} of plugin {config.plugin!r} {blocks}"
            f"at {blueprint.size} px: {describe(error)}"
        ) from error
    return network.eval()


def save_network(network: Network, architecture: Architecture, folder: Path) -> Blueprint:
    """Write the network's tensors, under the names they have in a model, to a file in `folder`."""
    state = network.state_dict()
    contents = save({NETWORK_PREFIX + n: t.cpu().contiguous().clone() for n, t in state.items()})
    digest = hashlib.sha256(contents).hexdigest()
    path = folder / f"{digest}.safetensors"
    with writing(path):
        path.write_bytes(contents)
    return Blueprint(architecture, path, digest)
