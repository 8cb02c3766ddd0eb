"""Putting a plugin's attention blocks in the place of squeeze-excitation."""

from collections.abc import Callable

import torch
from timm.layers import SEModule
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import nn
from torchvision.ops import SqueezeExcitation

from speciesid.errors import ModelError
from speciesid.models.blueprint import lacking, plugin_of
from speciesid.models.config import Architecture
from speciesid.plugin.contracts import Attention


def swap_attention(
    backbone: nn.Module, architecture: Architecture, show_examples: Callable[[], object] | None
) -> tuple[list[nn.Module], Attention | None]:
    """Swap the blocks in place. Gives the new ones, and their contract if they inherited."""
    config = architecture.attention
    assert config
    if not (attention := plugin_of(config).attention(config.name)):
        raise lacking(config)
    old = {
        name: module
        for name, module in backbone.named_modules()
        if isinstance(module, SqueezeExcite | SEModule | SqueezeExcitation)
    }
    if not old and attention.needs_blocks:
        raise ModelError(
            f"Attention {config.name!r} replaces squeeze-excitation blocks, and "
            f"{architecture.backbone.name!r} has none. Use an EfficientNet, or --attention none."
        )
    new = {
        block: attention.build(next(block.parameters()).shape[1], block, config.options)
        for block in old.values()
    }
    if show_examples and (inherit := attention.inherit):
        for block in old.values():
            block.register_forward_pre_hook(lambda b, inputs: inherit(new[b], b, inputs[0]))
        with torch.no_grad():
            show_examples()
    for name, block in old.items():
        backbone.set_submodule(name, new[block])
    return list(new.values()), attention if show_examples and attention.inherit else None
