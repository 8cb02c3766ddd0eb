"""A network described fully enough to build it, or to find its compiled copy without torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from speciesid import __version__
from speciesid.errors import ModelError
from speciesid.models import hub
from speciesid.models.cache import cache_key
from speciesid.models.config import (
    Architecture,
    BackboneConfig,
    Calibration,
    HeadConfig,
    ModelConfig,
    PartConfig,
    Preprocessing,
)
from speciesid.models.folder import Model
from speciesid.models.head import Head
from speciesid.plugin.hooks import PROJECT
from speciesid.plugin.recipe import Recipe
from speciesid.plugin.registry import Plugin, registry
from speciesid.progress import log


@dataclass(frozen=True)
class Blueprint:
    architecture: Architecture
    own_weights: Path | None = None
    """A file with the network's tensors. Without one, the backbone's Hub weights are used."""
    own_sha256: str | None = None

    @classmethod
    def of(cls, model: Model) -> "Blueprint":
        digest = model.config.weights_sha256 if model.network_file else None
        return cls(model.config.architecture, model.network_file, digest)

    @property
    def size(self) -> int:
        return self.architecture.preprocessing.size

    def at_size(self, size: int) -> "Blueprint":
        preprocessing = replace(self.architecture.preprocessing, size=size)
        return replace(self, architecture=replace(self.architecture, preprocessing=preprocessing))

    def key(self) -> str:
        """Changes whenever the features might. Models that share a frozen backbone share it."""
        parts = filter(None, (self.architecture.backbone, self.architecture.attention))
        versions = [plugin_of(part).version for part in parts]
        return cache_key(__version__, versions, self.architecture, self.own_sha256)


class Member(NamedTuple):
    """A head, and the network that feeds it."""

    blueprint: Blueprint
    head: Head
    calibration: Calibration


def members_of(model: Model) -> list[Member]:
    """In the order of `Model.heads`."""
    config, main = model.config, Blueprint.of(model)
    parts = [(main, config.calibration)]
    parts += (
        [(main.at_size(config.glance.size), config.glance.calibration)] if config.glance else []
    )
    parts += [(Blueprint(extra.architecture), extra.calibration) for extra in config.extras]
    return [Member(b, head, c) for (b, c), head in zip(parts, model.heads, strict=True)]


def plugin_of(part: PartConfig) -> Plugin:
    plugin = registry().plugin(part.plugin)
    if plugin and plugin.loaded:
        return plugin
    kind = "backbone" if isinstance(part, BackboneConfig) else "attention block"
    needs = f"This model needs the {kind} {part.name!r} from the plugin {part.plugin!r}"
    if plugin:
        raise ModelError(f"{needs}, which has a problem: {plugin.problems[-1]}.")
    raise ModelError(
        f"{needs}, which is not installed. "
        "Ask the model's author for it; `speciesid plugins` lists those you have."
    )


def lacking(part: PartConfig) -> ModelError:
    return ModelError(
        f"This model needs {part.name!r} from the plugin {part.plugin!r}, whose installed version "
        "has nothing of that name. Install the version that the model was trained with."
    )


def packages_needed(config: ModelConfig) -> list[str]:
    """Those, besides speciesid, that supply the parts of a model."""
    architectures = [config.architecture, *(extra.architecture for extra in config.extras)]
    architectures += filter(None, [config.locator])
    parts = [part for each in architectures for part in (each.backbone, each.attention) if part]
    return sorted({plugin_of(part).distribution for part in parts} - {PROJECT, ""})


def architecture_for(recipe: Recipe) -> Architecture:
    """Resolve a recipe's names, and pin the backbone's weights to one commit and hash."""
    backbone, plugin = registry().backbone(recipe.backbone)
    attention = None
    if recipe.attention:
        block = registry().attention.get(recipe.attention)
        owner = registry().attention.owners[block.name]
        options = {**block.options, **recipe.attention_options}
        attention = PartConfig(name=block.name, plugin=owner.name, options=options)
    weights = backbone.weights if recipe.pretrained else None
    if recipe.pretrained and not weights:
        log.warning(f"{backbone.name} comes with no pretrained weights, so it starts from scratch.")
    return Architecture(
        backbone=BackboneConfig(
            name=backbone.name,
            plugin=plugin.name,
            options={**backbone.options, **recipe.backbone_options},
            weights=hub.fetch(weights)[1] if weights else None,
            pooling=recipe.pooling,
            int8=backbone.int8 and not recipe.phases,  # Measured only for the published weights.
        ),
        attention=attention,
        head=HeadConfig(hidden=recipe.hidden, normalize=not recipe.phases),
        preprocessing=Preprocessing(
            size=recipe.image_size or backbone.image_size, mean=backbone.mean, std=backbone.std
        ),
    )
