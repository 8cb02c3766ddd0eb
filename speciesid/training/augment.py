"""Augmentation of a whole batch at once, on the device that trains."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from speciesid.plugin.recipe import Augmentation

Strengths = Mapping[Augmentation, float]

# RGB to luma and two chroma axes. A hue shift is a rotation of the chroma plane.
_YIQ = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def augment(pixels: Tensor, strengths: Strengths, size: int | None = None) -> Tensor:
    """Takes and gives N x side x side x 3 pixels. Draws on torch's CPU generator."""
    images = pixels.permute(0, 3, 1, 2).float()
    if size:
        images = functional.interpolate(images, size, mode="bilinear", antialias=True)
    count, size, device = len(pixels), images.shape[2], pixels.device
    matrices = _geometry(count, strengths).to(device)
    grid = functional.affine_grid(matrices, [count, 3, size, size], align_corners=False)
    images = functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    pixels = images.permute(0, 2, 3, 1).contiguous()
    if strengths.keys() & {"brightness", "saturation", "hue"}:
        colours = _colour(count, strengths).to(device)
        pixels = (pixels.flatten(1, 2) @ colours.mT).view_as(pixels)
    if "contrast" in strengths:
        factor = 1 + _spread(count, strengths["contrast"]).view(-1, 1, 1, 1).to(device)
        mean = pixels.mean(dim=(1, 2), keepdim=True)
        pixels = (pixels - mean) * factor + mean
    if "gridmask" in strengths:
        pixels = pixels * _grid_mask(count, size, strengths["gridmask"], device)
    return pixels.clamp(0, 255)


def _spread(count: int, limit: float) -> Tensor:
    return (2 * torch.rand(count) - 1) * limit


def _rotation(angles: Tensor) -> Tensor:
    cos, sin = angles.cos(), angles.sin()
    return torch.stack([cos, -sin, sin, cos], dim=1).view(-1, 2, 2)


def _geometry(count: int, strengths: Strengths) -> Tensor:
    """Every change of shape as one affine map, so that a photo is resampled once."""
    crop = strengths.get("crop", 0)
    side = (1 - torch.rand(count) * crop).sqrt()
    stretch = _spread(count, math.log(4 / 3) / 2 if crop else 0).exp()
    extent = torch.stack([side * stretch, side / stretch], dim=1).clamp(max=1)
    # The grid runs from -1 to 1, so a shift by a share of the side counts twice.
    reach = 1 - extent + 2 * strengths.get("translate", 0)
    centre = _spread(2 * count, 1).view(-1, 2) * reach
    extent = extent * (1 + _spread(count, strengths.get("zoom", 0)))[:, None]
    chances = torch.tensor([strengths.get("flip_horizontal", 0), strengths.get("flip_vertical", 0)])
    extent = torch.where(torch.rand(count, 2) < chances, -extent, extent)
    turn = _rotation(_spread(count, math.radians(strengths.get("rotate", 0))))
    return torch.cat([turn * extent[:, None], centre[..., None]], dim=2)


def _colour(count: int, strengths: Strengths) -> Tensor:
    change = torch.eye(3).repeat(count, 1, 1)
    saturation = 1 + _spread(count, strengths.get("saturation", 0))
    hue = _rotation(_spread(count, 2 * math.pi * strengths.get("hue", 0)))
    change[:, 1:, 1:] = hue * saturation[:, None, None]
    brightness = 1 + _spread(count, strengths.get("brightness", 0))
    matrices: Tensor = brightness[:, None, None] * (_YIQ.inverse() @ change @ _YIQ)
    return matrices


def _grid_mask(count: int, size: int, chance: float, device: torch.device) -> Tensor:
    """GridMask: black squares on a regular grid, each 40% of the grid's period on a side."""
    period = size * (0.25 + 0.35 * torch.rand(count, 1, 1))
    holes = (torch.arange(size) / period + torch.rand(count, 2, 1)) % 1 < 0.4
    holes = (holes & (torch.rand(count, 1, 1) < chance)).to(device)
    return ~(holes[:, 0, :, None, None] & holes[:, 1, None, :, None])
