"""Grad-CAM for any backbone, at the last layer that still knows where things are."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_grad_cam import GradCAM, GradCAMElementWise
from torch import Tensor, nn

from speciesid.errors import ModelError
from speciesid.media.decode import Pixels
from speciesid.models.vectors import Floats
from speciesid.nn.network import Network

Reshape = Callable[[Tensor], Tensor]


class _Features(nn.Module):
    """Takes channels first, as grad-cam expects. It leaves out the scaling to unit length, which
    would make every part of the photo look as if it counted against the rest."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 2, 3, 1)
        features: Tensor = self.network.hidden(self.network.backbone_features(pixels))
        return features


def heat_map(network: Network, pixels: Pixels, direction: Floats) -> Floats:
    """From 0 to 1 for each pixel: how much it moved the features along `direction`."""
    model = _Features(network).requires_grad_(False)
    towards = torch.from_numpy(direction)
    with torch.inference_mode(False), torch.enable_grad():
        # The weights need no gradient, so the input must ask for one.
        images = torch.from_numpy(pixels).permute(2, 0, 1)[None].float().requires_grad_()
        layer, reshape, tokens = _last_spatial_layer(model, images, towards)
        # Averaging a transformer's gradients over the tokens lights up the background.
        method = GradCAMElementWise if tokens else GradCAM
        cam = method(model, [layer], reshape)
        try:  # As a context manager, it would swallow errors.
            return np.asarray(cam(images, [towards.dot])[0], np.float32)
        finally:
            cam.activations_and_grads.release()


def _last_spatial_layer(
    model: _Features, images: Tensor, towards: Tensor
) -> tuple[nn.Module, Reshape, bool]:
    """The layer, how to see its output as a grid, and whether that output is a row of tokens."""
    calls: list[tuple[nn.Module, Any]] = []
    modules = model.network.backbone.modules()
    hooks = [m.register_forward_hook(lambda m, _, out: calls.append((m, out))) for m in modules]
    try:
        score = model(images)[0].dot(towards)
    finally:
        for hook in hooks:
            hook.remove()
    for layer, output in reversed(calls):
        reshape = _as_grid(layer, output)
        if not reshape or sum(other is layer for other, _ in calls) > 1:
            continue
        # After a transformer's last attention, only the class token reaches the score.
        [slope] = torch.autograd.grad(score, output, retain_graph=True, allow_unused=True)
        if slope is not None and reshape(slope).any():
            return layer, reshape, output.ndim == 3
    raise ModelError("This backbone has no layer with a map of the photo, so there is no heat map.")


def _as_grid(layer: nn.Module, output: Any) -> Reshape | None:
    """How to see a layer's output as N x channels x side x side, if it can be."""
    if not isinstance(output, Tensor) or not output.requires_grad:
        return None
    shape = output.shape
    if len(shape) == 4 and shape[2] == shape[3] > 1:
        return lambda maps: maps
    if len(shape) == 4 and shape[1] == shape[2] > 1:
        return lambda maps: maps.permute(0, 3, 1, 2)
    if len(shape) == 3 and shape[1] >= 4 and "Norm" in type(layer).__name__:
        return partial(_patches, side=math.isqrt(shape[1]))
    return None


def _patches(tokens: Tensor, side: int) -> Tensor:
    """Class and register tokens come first."""
    return tokens[:, -side * side :].reshape(len(tokens), side, side, -1).permute(0, 3, 1, 2)
