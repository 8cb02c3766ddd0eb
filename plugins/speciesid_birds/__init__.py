"""The birds task: the 525 classes of the BIRDS 525 SPECIES data set, named after AviList."""

from collections.abc import Iterator
from pathlib import Path

from speciesid import Phase, Recipe, Task, hookimpl
from speciesid_birds import avilist

SPECIESID_API = 1
_HERE = Path(__file__).parent


@hookimpl
def speciesid_tasks() -> Iterator[Task]:
    yield Task(
        name="birds",
        description="525 bird classes, on DINOv2-S: no EfficientNet-B5 bird weights are published.",
        model=_HERE / "model",
        recipe="birds-quick",
        taxa=_HERE / "taxa.csv",
        taxonomy=avilist.species,
    )


@hookimpl
def speciesid_recipes() -> Iterator[Recipe]:
    yield Recipe(
        name="birds-quick",
        description="The quick recipe on DINOv2-S, with a first look at half size.",
        backbone="dinov2-s",
        glance_size=112,
    )
    # Mochurad and Svystovych 2024, doi 10.1155/2024/8254130.
    yield Recipe(
        name="birds-b5",
        description="EfficientNet-B5 under a dense head, in two phases, as published. Needs a GPU.",
        backbone="tf_efficientnet_b5.aa_in1k",
        image_size=224,
        pooling="max",
        hidden=(1024, 512, 256),
        dropout=(0.4, 0.3, 0.2),
        augmentations={
            "flip_horizontal": 0.5,
            "translate": 0.05,
            "rotate": 18,
            "zoom": 0.05,
            "contrast": 0.2,
        },
        batch_size=32,
        phases=(
            # The paper gives no rate for this phase, so it has Keras's default.
            Phase(epochs=100, unfreeze=(), optimizer="adam", patience=12, keep="best"),
            Phase(
                epochs=100,
                # The last 92 of Keras's 578 layers: blocks 6g to 7c, and the top convolution.
                unfreeze=("blocks.5.[678]", "blocks.6", "conv_head"),
                freeze_batch_norm=True,
                optimizer="adam",
                learning_rate=1e-5,
                schedule="plateau",
                plateau_factor=0.2,
                plateau_patience=3,
                patience=13,
                keep="best",
            ),
        ),
    )
