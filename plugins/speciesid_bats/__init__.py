"""Horseshoe bats and EfficientNet-CA, after Cao et al. 2023, "A fast and accurate
identification model for Rhinolophus bats based on fine-grained information"."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from speciesid import Attention, Phase, Recipe, Task, hookimpl
from speciesid_bats import archive
from speciesid_bats.measurements import FOREARM, FREQUENCY

if TYPE_CHECKING:
    from torch import nn

SPECIESID_API = 1


@hookimpl
def speciesid_tasks() -> Iterator[Task]:
    yield Task(
        name="bats",
        description="Seven South China horseshoe bats. Trains on the paper's photos at first use.",
        archive=archive.ARCHIVE,
        inspect=archive.inspect,
        recipe="bats-ca",
        taxa=Path(__file__).with_name("taxa.csv"),
        measurements=(FOREARM, FREQUENCY),
    )


def _build(channels: int, block: "nn.Module", options: Mapping[str, Any]) -> "nn.Module":
    from speciesid_bats.coordinate_attention import CoordinateAttention

    return CoordinateAttention(channels, **options)


def _anneal(block: Any, done: float) -> None:
    block.locality.fill_(min(1.0, 2 * done))


def _inherit(block: Any, old: "nn.Module", inputs: Any) -> None:
    block.inherit(old, inputs)


@hookimpl
def speciesid_attention() -> Iterator[Attention]:
    yield Attention(
        name="ca",
        description="Coordinate attention, squeezed to max(floor, channels // ratio).",
        build=_build,
        options={"ratio": 24, "floor": 1, "activation": "swish"},
        inherit=_inherit,
        anneal=_anneal,
        anneals_in_place=True,
    )


@hookimpl
def speciesid_recipes() -> Iterator[Recipe]:
    yield Recipe(
        name="bats-paper",
        description="EfficientNet-CA from scratch for 700 epochs, as published. Needs a GPU.",
        backbone="efficientnet_b0",
        pretrained=False,
        attention="ca",
        image_size=224,
        dropout=(0.2,),
        stochastic_depth=0.2,
        # The paper names these, but gives no strengths.
        augmentations={
            "crop": 0.5,
            "rotate": 30,
            "flip_horizontal": 0.5,
            "flip_vertical": 0.5,
            "brightness": 0.3,
            "saturation": 0.3,
            "hue": 0.05,
            "gridmask": 0.5,
        },
        batch_size=16,
        phases=(
            Phase(
                epochs=700,
                learning_rate=5e-4,
                weight_decay=0.05,
                schedule="cosine",
                final_rate=0.01,
                keep="best",
            ),
        ),
    )
    yield Recipe(
        name="bats-ca",
        description="EfficientNet-CA from pretrained EfficientNet-B0, in minutes.",
        backbone="efficientnet_b0",
        attention="ca",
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
        phases=(
            Phase(epochs=14, weight_decay=0.05, schedule="cosine", warmup=0.1, freeze_first=0.31),
        ),
    )
