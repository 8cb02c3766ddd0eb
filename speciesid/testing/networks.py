"""Checks of backbones and attention blocks, as they run in training and in prediction."""

import copy
import tempfile
from pathlib import Path

import torch
from torch import Tensor, nn

from speciesid.engines.openvino import CannotCompile, Runtime
from speciesid.errors import some
from speciesid.media.synthetic import synthetic_pixels
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.nn.network import Network, build_network, save_network
from speciesid.plugin.contracts import Attention, Backbone
from speciesid.plugin.recipe import Recipe
from speciesid.plugin.registry import registry
from speciesid.testing.subject import checking, require

_HOST, _HOST_SIZE = "efficientnet_b0", 64


def check_backbone(
    backbone: Backbone | str, *, pretrained: bool = True, compiles: bool = True
) -> None:
    """Shapes, pretrained weights, gradients, saving and loading, and the compiled form."""
    with checking(registry().backbones, backbone) as name, torch.random.fork_rng(devices=[]):
        pretrained = pretrained and bool(registry().backbone(name)[0].weights)
        blueprint = Blueprint(
            architecture_for(Recipe(name="", backbone=name, pretrained=pretrained))
        )
        network, pixels = build_network(blueprint), _pixels(blueprint)
        if pretrained:
            require(
                _same(network, build_network(blueprint), pixels),
                "built twice from its pretrained weights, it gives different features. "
                "`build` must load every tensor from `args.weights`.",
            )
        if network.locate:
            _check_locating(network, pixels)
        _check_network(network, blueprint, compiles)


def check_attention(
    attention: Attention | str, *, backbone: str = _HOST, compiles: bool = True
) -> None:
    """The same, for a backbone that has taken these blocks and inherited its weights."""
    with checking(registry().attention, attention) as name, torch.random.fork_rng(devices=[]):
        size = _HOST_SIZE if backbone == _HOST else None
        recipe = Recipe(name="", backbone=backbone, attention=name, image_size=size)
        blueprint = Blueprint(architecture_for(recipe))
        network = build_network(blueprint, recipe, _pixels(blueprint, 8))
        hooks = [block.register_forward_hook(_check_shape) for block in network.attention]
        for done in (0, 1):
            network.anneal(done)
            network(_pixels(blueprint))
        for hook in hooks:
            hook.remove()
        _check_network(network, blueprint, compiles)


def _check_shape(block: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
    before, after = tuple(inputs[0].shape), tuple(output.shape)
    require(before == after, f"it turns the shape {before} into {after}, and must keep it.")


def _check_locating(network: Network, pixels: Tensor) -> None:
    features, maps = network.features_and_maps(pixels)
    require(
        _close(features, network(pixels)),
        "`locate` gives other features than the module does.",
    )
    require(
        maps.ndim == 3 and len(maps) == len(pixels) and maps.shape[1] == maps.shape[2],
        f"`locate` gives maps of shape {tuple(maps.shape)}, not N x side x side.",
    )


def _check_network(network: Network, blueprint: Blueprint, compiles: bool) -> None:
    pixels = _pixels(blueprint)
    features = network(pixels)
    require(features.isfinite().all(), "it gives features that are not numbers.")
    require(
        len(features) == len(pixels) and _close(features[:1], network(pixels[:1])),
        "in evaluation mode, a photo's features change with its batch or from call to call.",
    )
    _check_gradients(copy.deepcopy(network).train(), pixels)
    with tempfile.TemporaryDirectory() as folder:
        saved = save_network(network, blueprint.architecture, Path(folder))
        require(
            _same(network, build_network(saved), pixels),
            "it gives other features once saved and loaded. Whatever is random, inherited or "
            "learnt must be a parameter or a persistent buffer.",
        )
    if compiles:
        try:
            Runtime(int8=False).compile(network, blueprint.size)
        except CannotCompile as error:
            raise AssertionError(
                f"it cannot be compiled, so it would run in torch, more slowly ({error}). "
                "To accept that, pass compiles=False."
            ) from error


def _check_gradients(network: Network, pixels: Tensor) -> None:
    features = network(pixels)
    require(features.requires_grad, "no gradient flows through it, so it cannot be fine-tuned.")
    (features * torch.randn_like(features)).sum().backward()
    slopes = {n: p.grad for n, p in network.backbone.named_parameters() if p.requires_grad}
    unused = [name for name, slope in slopes.items() if slope is None]
    require(not unused, f"these get no gradient: {some(unused)}. Use them, or remove them.")
    broken = [n for n, slope in slopes.items() if slope is not None and not slope.isfinite().all()]
    require(not broken, f"these get gradients that are not numbers: {some(broken)}.")


def _pixels(blueprint: Blueprint, count: int = 2) -> Tensor:
    return torch.from_numpy(synthetic_pixels(count, blueprint.size))


@torch.no_grad()
def _same(one: Network, other: Network, pixels: Tensor) -> bool:
    return _close(one(pixels), other(pixels))


def _close(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and bool((one - other).norm() <= 1e-3 * other.norm())
