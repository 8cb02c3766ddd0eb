"""Image-text models that are published for open_clip, such as BioCLIP 2."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from speciesid.builtin.timm_models import TRANSFORMER_RATE
from speciesid.errors import ModelError
from speciesid.plugin.contracts import Backbone, BuildArgs

if TYPE_CHECKING:
    from torch import Tensor, nn

PREFIX = "open_clip:"
REPOSITORIES = {"bioclip-2": "imageomics/bioclip-2", "biocap": "imageomics/biocap"}
# What a model keeps as its backbone's name, so that opening it asks the Hub for nothing new.
NAME = "open_clip"
_TOWERS = ("vision_cfg", "text_cfg")


def find(name: str) -> Backbone:
    from speciesid.models import hub

    backbone = Backbone(name=NAME, build=_build, build_text=_build_text)
    if name == NAME:
        return backbone
    _open_clip()
    source = hub.parse_reference(hub.PREFIX + REPOSITORIES.get(name, name.removeprefix(PREFIX)))
    path, pinned = hub.fetch(replace(source, filename="open_clip_config.json"))
    config = json.loads(path.read_bytes())
    return replace(
        backbone,
        weights=replace(source, revision=pinned.revision, filename="open_clip_model.safetensors"),
        options=config["model_cfg"],
        image_size=config["model_cfg"]["vision_cfg"]["image_size"],
        mean=tuple(config["preprocess_cfg"]["mean"]),
        std=tuple(config["preprocess_cfg"]["std"]),
        max_learning_rate=TRANSFORMER_RATE,
    )


def _open_clip() -> Any:
    try:
        import open_clip
    except ImportError as error:
        raise ModelError(
            "This backbone needs the 'open-clip' extra: pip install open-clip-torch"
        ) from error
    return open_clip


def _both_towers(args: BuildArgs) -> Any:
    # Options can come from a stranger's config, and these would fetch or open other models.
    if any(key.startswith(("timm_", "hf_")) for part in _TOWERS for key in args.options[part]):
        raise ModelError("Only open_clip's own towers can be built, not timm's or transformers'.")
    model = _open_clip().CLIP(**args.options)
    # BioCLIP 2 and BioCAP were trained with a second projection, which prediction does not use.
    if args.weights and (missing := model.load_state_dict(args.weights, strict=False).missing_keys):
        raise ModelError(f"The weights lack {missing[0]}, which their config calls for.")
    return model.eval()


def _build(args: BuildArgs) -> "nn.Module":
    tower: nn.Module = _both_towers(args).visual
    return tower


def _build_text(args: BuildArgs) -> "Callable[[Sequence[str]], Tensor]":
    model = _both_towers(args)
    tokenizer = _open_clip().SimpleTokenizer(context_length=model.context_length)
    return lambda texts: model.encode_text(tokenizer(list(texts)))
