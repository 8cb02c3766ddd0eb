"""torchvision's architectures. Its weights are pickles, so these start from scratch."""

from functools import partial
from typing import TYPE_CHECKING, Any

from speciesid.errors import ModelError, did_you_mean
from speciesid.plugin.contracts import Backbone, BuildArgs

if TYPE_CHECKING:
    from torch import nn

PREFIX = "torchvision:"


def find(name: str) -> Backbone:
    from torchvision import models

    architecture = name.removeprefix(PREFIX)
    known = models.list_models(models)
    if architecture not in known:
        raise ModelError(
            f"torchvision has no classifier named {architecture!r}."
            + did_you_mean(architecture, known)
        )
    return Backbone(
        name=name,
        description=f"torchvision's {architecture}, from scratch.",
        build=partial(_build, architecture),
        image_size=299 if architecture == "inception_v3" else 224,
    )


def _build(architecture: str, args: BuildArgs) -> "nn.Module":
    from torch import nn
    from torchvision import models

    if args.pooling == "max" or args.options:
        raise ModelError("torchvision backbones take no max pooling or options. Use a timm one.")
    settings: dict[str, Any] = {}
    if architecture in {"googlenet", "inception_v3"}:
        settings = {"aux_logits": False, "init_weights": True}
    elif architecture.startswith("vit_"):
        settings = {"image_size": args.image_size}
    model: nn.Module = models.get_model(architecture, weights=None, **settings)
    # The classifier is the last layer with weights: linear, or a convolution in SqueezeNet.
    layers = [name for name, m in model.named_modules() if isinstance(m, nn.Linear | nn.Conv2d)]
    model.set_submodule(layers[-1], nn.Identity())
    return model
