"""The check of a recipe: a short run of it, on made-up photos."""

import tempfile
from dataclasses import replace
from pathlib import Path

from PIL import Image

from speciesid.api.finetuning import finetune
from speciesid.api.loading import load
from speciesid.extend.recipe import Recipe
from speciesid.extend.registry import registry
from speciesid.images.made_up import made_up_pixels
from speciesid.testing.subject import checking, require
from speciesid.training.recipes import with_settings


def check_recipe(recipe: Recipe | str) -> None:
    """Its values and names hold, and its head, or an epoch of each phase, gives a model."""
    with checking(registry().recipes, recipe) as name, tempfile.TemporaryDirectory() as scratch:
        whole = with_settings(registry().recipes.get(name), {})
        for backbone in (*whole.candidates, *(whole.extra_backbones or ())):
            registry().backbone(backbone)
        brief = replace(
            whole,
            pretrained=whole.pretrained and not whole.phases,
            extra_backbones=None,
            minutes=None,
            batch_size=2,
            phases=tuple(replace(phase, epochs=1) for phase in whole.phases),
        )
        photos, pictures = Path(scratch, "photos"), made_up_pixels(4, 64)
        for number, picture in enumerate(pictures):
            (folder := photos / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / f"{number}.png")
        result = finetune(photos, Path(scratch, "model"), recipe=brief, device="torch-cpu")
        answer = load(result.folder, device="torch-cpu").predict(pictures[0])
        require(len(answer.candidates) == 2, f"its model gives no answer: {answer.error}")
