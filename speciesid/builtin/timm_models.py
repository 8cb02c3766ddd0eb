"""Any timm model, by name or by Hub reference."""

import json
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from speciesid.errors import ModelError
from speciesid.plugin.contracts import Backbone, BuildArgs, HubFile

if TYPE_CHECKING:
    from torch import Tensor, nn

TRANSFORMER_RATE = 2e-5


def build(architecture: str, args: BuildArgs) -> "nn.Module":
    import timm

    known = timm.get_pretrained_cfg(architecture)
    settings: dict[str, Any] = dict(args.options)
    if known and known.fixed_input_size:
        settings["img_size"] = args.image_size
    if args.pooling:
        settings["global_pool"] = args.pooling
    if args.stochastic_depth:
        settings["drop_path_rate"] = args.stochastic_depth
    settings["num_classes"] = 0
    # Options can come from a stranger's config. Naming every argument that makes timm open a
    # file turns an attempt to set one into a TypeError.
    model: nn.Module = timm.create_model(
        architecture,
        pretrained=args.weights is not None,
        pretrained_cfg=None,
        pretrained_cfg_overlay={"state_dict": args.weights, "custom_load": False},
        checkpoint_path=None,
        **settings,
    )
    return model


def _locate(model: Any, images: "Tensor") -> "tuple[Tensor, Tensor]":
    """A network trained to name things responds most strongly where there is one."""
    maps = model.forward_features(images)
    return model.forward_head(maps), maps.square().mean(dim=1)


_B0_WEIGHTS = HubFile("timm/efficientnet_b0.ra_in1k", "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a")
EFFICIENTNET_B0 = Backbone(
    name="efficientnet_b0",
    description="EfficientNet-B0, pretrained on ImageNet-1k (Apache-2.0).",
    build=partial(build, "efficientnet_b0"),
    locate=_locate,
    weights=_B0_WEIGHTS,
)


def find(name: str) -> Backbone | None:
    import timm

    if name.startswith(("hf:", "hf-hub:")):
        return _from_hub(name)
    name = name.removeprefix("timm:").removeprefix("timm/")
    if not timm.is_model(name):
        return None
    architecture = name.partition(".")[0]
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        tags = ", ".join(timm.list_pretrained(f"{architecture}.*"))
        raise ModelError(f"timm has no weights named {name!r}. It has: {tags}.") from error
    if config is None:
        return Backbone(name=name, build=partial(build, name))
    weights = HubFile(config.hf_hub_id) if config.hf_hub_id else None
    if config.hf_hub_id == _B0_WEIGHTS.repo:
        weights = _B0_WEIGHTS
    # The tag is kept because timm's default for an architecture may change.
    name = f"{architecture}.{config.tag}" if config.tag else architecture
    return _backbone(name, config.to_dict(), weights, {})


def _from_hub(reference: str) -> Backbone:
    import timm

    from speciesid.models import hub

    weights = hub.parse_reference(reference)
    path, pinned = hub.fetch(replace(weights, filename="config.json"))
    config = json.loads(path.read_bytes())
    if not timm.is_model(config.get("architecture", "")):
        raise ModelError(
            f"{reference} is not a model that this version of timm knows. "
            "Its config.json must name a timm architecture."
        )
    return _backbone(
        config["architecture"],
        config.get("pretrained_cfg", config),
        replace(weights, revision=pinned.revision),
        config.get("model_args") or {},
    )


def _backbone(
    name: str, config: dict[str, Any], weights: HubFile | None, options: dict[str, Any]
) -> Backbone:
    return Backbone(
        name=name,
        build=partial(build, name),
        weights=weights,
        options=options,
        image_size=config["input_size"][-1],
        mean=tuple(config["mean"]),
        std=tuple(config["std"]),
        # In timm, it is the transformers that have a fixed input size.
        max_learning_rate=TRANSFORMER_RATE if config.get("fixed_input_size") else None,
    )
