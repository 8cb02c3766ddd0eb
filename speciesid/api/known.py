"""The classes of the model that made some results."""

from contextlib import suppress
from pathlib import Path

from speciesid.api.loading import find_model
from speciesid.errors import SpeciesIdError
from speciesid.extend.registry import registry
from speciesid.inference.prediction import Prediction
from speciesid.store.installed import installed_tasks
from speciesid.taxa.taxon import Taxon


def classes_behind(p: Prediction) -> tuple[Taxon, ...]:
    """None, unless the model is a task's that opens with no download or training."""
    name = (p.model or "").rpartition("@")[0]
    task = registry().tasks.items.get(name)
    if name in installed_tasks() or (task and isinstance(task.model, Path)):
        with suppress(SpeciesIdError):
            return find_model(name, "auto")[0].config.taxa
    return ()
