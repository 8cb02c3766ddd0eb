"""The recipes that suit any taxon."""

from dataclasses import replace

from speciesid.builtin.timm_models import EFFICIENTNET_B0
from speciesid.builtin.transformers import SMALL
from speciesid.extend.recipe import Phase, Recipe

QUICK = Recipe(
    name="quick",
    description="A cross-validated head on frozen features.",
    backbone=EFFICIENTNET_B0.name,
)
FINETUNE = Recipe(
    name="finetune",
    description="Trains all but the backbone's first layers, which cost the most time.",
    backbone=EFFICIENTNET_B0.name,
    dropout=(0.2,),
    label_smoothing=0.1,
    augmentations={
        "crop": 0.65,
        "rotate": 45,
        "flip_horizontal": 0.5,
        "brightness": 0.2,
        "contrast": 0.2,
        "saturation": 0.2,
    },
    batch_size=16,
    phases=(Phase(epochs=16, weight_decay=0.05, schedule="cosine", warmup=0.1, freeze_first=0.31),),
)
AUTO = replace(
    FINETUNE,
    name="auto",
    description="Tries each candidate frozen, fine-tunes the best if that pays, keeps the winner.",
    candidates=(EFFICIENTNET_B0.name, SMALL.name),
    minutes=9.5,
)
