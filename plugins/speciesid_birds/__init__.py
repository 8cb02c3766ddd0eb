"""The birds tasks: every species in AviList, and the 525 classes of a published data set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from speciesid import Command, Phase, Prior, Recipe, Task, Taxon, hookimpl
from speciesid_birds import avilist

SPECIESID_API = 1
_HERE = Path(__file__).parent


@hookimpl
def speciesid_tasks() -> Iterator[Task]:
    closed_set = Task(
        name="birds-525",
        description="The EfficientNet-B5 paper's closed set of 525 bird classes, on DINOv2-S.",
        model=_HERE / "model-525",
        recipe="birds-quick",
        taxa=_HERE / "taxa.csv",
        taxonomy=avilist.species,
        notes=(
            "A closed set: it chose among 525 classes of the world's 11,131 birds, and may give "
            "any other bird the name of a look-alike. The task birds knows them all.",
        ),
    )
    yield replace(
        closed_set,
        name="birds",
        description="All 11,131 birds of AviList, from their names, on SigLIP 2. A place helps.",
        model=_HERE / "model",
        notes=(),
        common_names={code: partial(avilist.common_names, code) for code in avilist.languages()},
    )
    yield closed_set


def _ranges(taxa: Sequence[Taxon], value: Any) -> Any:
    from speciesid_birds.ranges import prior  # Listing plugins imports no NumPy.

    return prior(taxa)


@hookimpl
def speciesid_priors() -> Iterator[Prior]:
    yield Prior(
        name="bird-ranges",
        description="Where and when each bird occurs, as --location uses it. Powered by BirdNET.",
        build=_ranges,
        is_range=True,
    )


def _rebuild(
    data: Path,
    out: Path,
    backbone: str = "siglip2-b",
    tables: bool = False,
    overwrite: bool = False,
) -> None:
    """Make the birds model again from its sources in DATA, and write it to the folder OUT.

    With --tables, the installed tables of names and ranges are first made again too.
    """
    from speciesid_birds.rebuild import rebuild

    rebuild(data, out, backbone, tables, overwrite)


@hookimpl
def speciesid_commands() -> Iterator[Command]:
    yield Command(name="rebuild-birds", description="Make the birds model again.", run=_rebuild)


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
