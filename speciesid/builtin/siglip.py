"""SigLIP 2's two towers, from its authors' weights, on timm's vision transformer."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from speciesid.builtin import timm_models
from speciesid.plugin.contracts import Backbone, BuildArgs, HubFile

if TYPE_CHECKING:
    from torch import Tensor, nn

_WEIGHTS = HubFile("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2")
_TOKENIZER = replace(_WEIGHTS, filename="tokenizer.model")
_ARCHITECTURE = "vit_base_patch16_siglip_224"
_TOKENS = 64
_RENAMES = {
    r"^embeddings\.patch_embedding": "patch_embed.proj",
    r"^embeddings\.position_embedding\.weight": "pos_embed",
    r"^encoder\.layers": "blocks",
    r"^(post_layernorm|final_layer_norm)": "norm",
    r"layer_norm(\d)": r"norm\1",
    r"self_attn\.out_proj": "attn.proj",
    r"self_attn\.([qkv])_proj": r"attn.\1",
    r"^head\.attention\.out_proj": "attn_pool.proj",
    r"^head\.layernorm": "attn_pool.norm",
    r"^head\.probe": "attn_pool.latent",
    r"^head\.mlp": "attn_pool.mlp",
}


def _tower(weights: "dict[str, Tensor]", prefix: str) -> "dict[str, Tensor]":
    import torch

    own = {}
    for name, tensor in weights.items():
        if name.startswith(prefix):
            name = name.removeprefix(prefix)
            for pattern, replacement in _RENAMES.items():
                name = re.sub(pattern, replacement, name)
            own[name] = tensor
    for name in [name for name in own if ".attn.q." in name]:
        parts = [own.pop(name.replace(".q.", f".{part}.")) for part in "qkv"]
        own[name.replace(".q.", ".qkv.")] = torch.cat(parts)
    own["pos_embed"] = own["pos_embed"][None]
    return own


def _build(args: BuildArgs) -> "nn.Module":
    if weights := args.weights and _tower(args.weights, "vision_model."):
        for kind in ("weight", "bias"):
            joined = weights.pop(f"head.attention.in_proj_{kind}")
            parts = joined.tensor_split([len(joined) // 3])
            weights[f"attn_pool.q.{kind}"], weights[f"attn_pool.kv.{kind}"] = parts
    options = {"act_layer": "gelu_tanh"}
    return timm_models.build(_ARCHITECTURE, replace(args, weights=weights, options=options))


def _build_text(args: BuildArgs) -> "Callable[[Sequence[str]], Tensor]":
    """The text tower has the image tower's blocks. It attends to its padding, so that must stay."""
    import torch
    from sentencepiece import SentencePieceProcessor

    from speciesid.models import hub

    assert args.weights
    tokenizer = SentencePieceProcessor(str(hub.fetch(_TOKENIZER)[0]))
    weights, vit = _tower(args.weights, "text_model."), _build(replace(args, weights=None)).eval()
    layers = torch.nn.ModuleDict({name: vit.get_submodule(name) for name in ("blocks", "norm")})
    layers.load_state_dict({name: weights[name] for name in layers.state_dict()})

    def embed(texts: "Sequence[str]") -> "Tensor":
        ids = torch.full((len(texts), _TOKENS), tokenizer.pad_id())
        for row, text in zip(ids, texts, strict=True):
            own = [*tokenizer.encode(text.lower())[: _TOKENS - 1], tokenizer.eos_id()]
            row[: len(own)] = torch.tensor(own)
        tokens = weights["embeddings.token_embedding.weight"][ids] + weights["pos_embed"]
        last = layers["norm"](layers["blocks"](tokens))[:, -1]
        return torch.nn.functional.linear(last, weights["head.weight"], weights["head.bias"])

    return embed


BASE = Backbone(
    name="siglip2-b",
    description="SigLIP 2 B/16, which also reads names (Apache-2.0). Its download is 1.5 GB.",
    build=_build,
    build_text=_build_text,
    weights=_WEIGHTS,
    mean=(0.5, 0.5, 0.5),
    std=(0.5, 0.5, 0.5),
    int8=True,
    max_learning_rate=timm_models.TRANSFORMER_RATE,
)
