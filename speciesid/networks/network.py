"""The torch network from pixels to features: normalisation, backbone and attention."""

import hashlib
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from timm.layers import SEModule
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import Tensor, nn
from torchvision.ops import SqueezeExcitation

from speciesid.errors import ModelError, SpeciesIdError, describe
from speciesid.extend.contracts import BuildArgs
from speciesid.extend.registry import registry
from speciesid.networks.blueprint import Blueprint, plugin_of
from speciesid.store import hub
from speciesid.store.config import Architecture, PartConfig
from speciesid.store.folder import NETWORK_PREFIX


class Network(nn.Module):
    """Takes N x height x width x 3 pixels from 0 to 255, and gives N x features."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.backbone = backbone
        self.normalize = architecture.head.normalize
        for name in ("mean", "std"):
            values = torch.tensor(getattr(architecture.preprocessing, name)) * 255
            self.register_buffer(name, values.view(3, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        images = (pixels.permute(0, 3, 1, 2).float() - self.mean) / self.std
        features: Tensor = self.backbone(images).float()
        return nn.functional.normalize(features, dim=1) if self.normalize else features


def build_network(blueprint: Blueprint) -> Network:
    """The network in evaluation mode. Its weights are random only if the blueprint names none."""
    architecture = blueprint.architecture
    config = architecture.backbone
    plugin_of(config)
    backbone, _ = registry().backbone(config.name)
    pretrained = None if blueprint.own_weights else config.weights
    try:
        args = BuildArgs(
            image_size=blueprint.size,
            pooling=config.pooling,
            weights=load_file(hub.fetch(pretrained)[0]) if pretrained else None,
            options=config.options,
        )
        network = Network(backbone.build(args), architecture)
        if architecture.attention:
            _swap_attention(network.backbone, config.name, architecture.attention)
        if blueprint.own_weights:
            network.load_state_dict(
                {
                    name.removeprefix(NETWORK_PREFIX): tensor
                    for name, tensor in load_file(blueprint.own_weights).items()
                    if name.startswith(NETWORK_PREFIX)
                }
            )
        with torch.no_grad():
            shape = network.eval()(torch.zeros(1, blueprint.size, blueprint.size, 3)).shape
    except SpeciesIdError:
        raise
    except Exception as error:  # A plugin's code, or weights that do not fit it.
        raise ModelError(
            f"Cannot build the backbone {config.name!r} of plugin {config.plugin!r} "
            f"at {blueprint.size} px: {describe(error)}"
        ) from error
    if len(shape) != 2:
        raise ModelError(f"The backbone {config.name!r} gives {tuple(shape)}, not N x features.")
    return network


def save_network(network: Network, architecture: Architecture, path: Path) -> Blueprint:
    """Write the network's tensors under the names they have in a model folder."""
    state = network.state_dict()
    contents = save({NETWORK_PREFIX + n: t.cpu().contiguous().clone() for n, t in state.items()})
    path.write_bytes(contents)
    return Blueprint(architecture, path, hashlib.sha256(contents).hexdigest())


def _swap_attention(backbone: nn.Module, backbone_name: str, config: PartConfig) -> None:
    plugin_of(config)
    attention = registry().attention.get(config.name)
    blocks = [
        (name, module)
        for name, module in backbone.named_modules()
        if isinstance(module, SqueezeExcite | SEModule | SqueezeExcitation)
    ]
    if not blocks:
        raise ModelError(
            f"Attention {config.name!r} replaces squeeze-excitation blocks, and "
            f"{backbone_name!r} has none. Use an EfficientNet, or leave attention unset."
        )
    for name, block in blocks:
        channels = next(block.parameters()).shape[1]
        backbone.set_submodule(name, attention.build(channels, block, config.options))
