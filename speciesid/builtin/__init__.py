"""The stock backbones, attention blocks and recipes, supplied through the public hooks."""

from collections.abc import Iterator

from speciesid.builtin import attention, recipes, timm_models, torchvision_models, transformers
from speciesid.extend.contracts import Attention, Backbone
from speciesid.extend.hooks import hookimpl
from speciesid.extend.recipe import Recipe


@hookimpl
def speciesid_backbones() -> Iterator[Backbone]:
    yield from (transformers.SMALL, transformers.BASE, transformers.VIT)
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
    yield from (recipes.AUTO, recipes.QUICK, recipes.FINETUNE)
