"""The text tower of an image-text backbone."""

from collections.abc import Iterator, Sequence

import torch
from safetensors.torch import load_file

from speciesid.errors import blaming
from speciesid.models import hub
from speciesid.models.config import Architecture
from speciesid.models.vectors import Floats, unit
from speciesid.plugin.contracts import Backbone, BuildArgs

_BATCH = 32


def embed_texts(
    backbone: Backbone, architecture: Architecture, texts: Sequence[str], half: bool
) -> Iterator[Floats]:
    """A vector of unit length for each. With `half`, in bf16."""
    config = architecture.backbone
    assert backbone.build_text and config.weights
    weights = load_file(hub.fetch(config.weights)[0])
    size = architecture.preprocessing.size
    with blaming("backbone", config.name):
        tower = backbone.build_text(
            BuildArgs(image_size=size, weights=weights, options=config.options)
        )
        for start in range(0, len(texts), _BATCH):
            with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=half):
                vectors = tower(texts[start : start + _BATCH]).float().numpy()
            yield from unit(vectors)
