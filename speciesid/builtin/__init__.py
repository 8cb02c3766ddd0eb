"""The stock backbones, attention blocks and recipes, supplied through the public hooks."""

from collections.abc import Iterator

from speciesid.builtin import attention, dinov2, timm_models, torchvision_models
from speciesid.extend.contracts import Attention, Backbone, Recipe
from speciesid.extend.hooks import hookimpl


@hookimpl
def speciesid_backbones() -> Iterator[Backbone]:
    yield dinov2.SMALL
    yield timm_models.EFFICIENTNET_B0


@hookimpl
def speciesid_find_backbone(name: str) -> Backbone | None:
    if name.startswith(torchvision_models.PREFIX):
        return torchvision_models.find(name)
    return timm_models.find(name)


@hookimpl
def speciesid_attention() -> Iterator[Attention]:
    yield attention.SQUEEZE_EXCITATION
    yield attention.NONE


@hookimpl
def speciesid_recipes() -> Iterator[Recipe]:
    yield Recipe(
        name="quick",
        description="A cross-validated linear head on frozen features.",
        backbone=timm_models.EFFICIENTNET_B0.name,
    )
