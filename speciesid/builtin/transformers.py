"""DINOv2 and ViT, from their authors' weights, on timm's vision transformer."""

import re
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from speciesid.builtin import timm_models
from speciesid.plugin.contracts import Backbone, BuildArgs, HubFile

if TYPE_CHECKING:
    from torch import Tensor, nn

_RENAMES = {
    r"^vit\.": "",
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"^layernorm": "norm",
    r"attention\.output\.dense": "attn.proj",
    r"attention\.attention": "attn",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
}


def _in_timm_layout(weights: "dict[str, Tensor]") -> "dict[str, Tensor]":
    import torch

    renamed = {}
    for name, tensor in weights.items():
        for pattern, replacement in _RENAMES.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = tensor
    for unused in ("embeddings.mask_token", "classifier.weight", "classifier.bias"):
        renamed.pop(unused, None)
    for name in [name for name in renamed if ".query." in name]:
        parts = [renamed.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        renamed[name.replace("query", "qkv")] = torch.cat(parts)
    return renamed


def _build(architecture: str, args: BuildArgs) -> "nn.Module":
    from speciesid.builtin.class_token import ClassTokenBlock

    weights = _in_timm_layout(args.weights) if args.weights else None
    model = timm_models.build(architecture, replace(args, weights=weights))
    if args.pooling is None:
        model.set_submodule("blocks.11", ClassTokenBlock(model.get_submodule("blocks.11")))
    return model


def _locate(model: Any, images: "Tensor") -> "tuple[Tensor, Tensor]":
    """The class token attends to the subject, so finding it costs nothing more."""
    tokens = model.blocks[:-1](model._pos_embed(model.patch_embed(images)))
    token, attention = model.blocks[-1].attend(tokens)
    return model.norm(token)[:, 0], attention.unflatten(1, model.patch_embed.grid_size)


SMALL = Backbone(
    name="dinov2-s",
    description="DINOv2-S, self-supervised on 142 million images (Apache-2.0).",
    build=partial(_build, "vit_small_patch14_dinov2"),
    locate=_locate,
    weights=HubFile("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    int8=True,
    max_learning_rate=timm_models.TRANSFORMER_RATE,
)
BASE = replace(
    SMALL,
    name="dinov2-b",
    description="DINOv2-B: four times the size of DINOv2-S, and more accurate (Apache-2.0).",
    build=partial(_build, "vit_base_patch14_dinov2"),
    weights=HubFile("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415"),
)
VIT = Backbone(
    name="vit-b",
    description="ViT-B/16, trained on ImageNet-21k and then ImageNet-1k (Apache-2.0).",
    build=partial(_build, "vit_base_patch16_224"),
    weights=HubFile("google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3"),
    mean=(0.5, 0.5, 0.5),
    std=(0.5, 0.5, 0.5),
    int8=True,
    max_learning_rate=timm_models.TRANSFORMER_RATE,
)
