"""The birds task: the 525 classes of the BIRDS 525 SPECIES data set, named after AviList."""

from collections.abc import Iterator
from pathlib import Path

from speciesid import Recipe, Task, hookimpl

_HERE = Path(__file__).parent


@hookimpl
def speciesid_tasks() -> Iterator[Task]:
    yield Task(
        name="birds",
        description="525 bird classes, on DINOv2-S: no EfficientNet-B5 bird weights are published.",
        model=_HERE / "model",
        recipe="birds-quick",
        taxa=_HERE / "taxa.csv",
    )


@hookimpl
def speciesid_recipes() -> Iterator[Recipe]:
    yield Recipe(
        name="birds-quick",
        description="The quick recipe on DINOv2-S, with a first look at half size.",
        backbone="dinov2-s",
        glance_size=112,
    )
