"""From a task's name, a folder or a Hub reference to a model."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from speciesid.errors import ModelError, SpeciesIdError
from speciesid.files import PathLike, local_path
from speciesid.models import hub
from speciesid.models.cache import cache_folder, cache_key
from speciesid.models.config import FORMAT_VERSION
from speciesid.models.folder import CONFIG, Model, read_hub_model, read_model
from speciesid.models.installed import check_task_name, installed_tasks, is_task
from speciesid.plugin.contracts import Archive, Task
from speciesid.plugin.registry import registry
from speciesid.records import Prediction
from speciesid.taxonomy.table import filled_in, read_taxa, renamed
from speciesid.taxonomy.taxon import Taxon

Train = Callable[[Task, Archive, Path], None]
"""Makes a task's model from its archive, in that folder."""


def find_model(reference: PathLike, train: Train) -> tuple[Model, Task | None]:
    if isinstance(reference, str) and not reference.startswith(hub.PREFIX):
        could_be_task = os.path.basename(reference) == reference  # noqa: PTH119 (keeps "./name")
        if is_task(reference) or (could_be_task and not Path(reference).exists()):
            return task_model(reference, train)
    return stored_model(reference), None


def task_model(name: str, train: Train | None) -> tuple[Model, Task | None]:
    model, task = replace(_task_model(name, train), name=name), registry().tasks.items.get(name)
    if task and task.measurements:  # Its plugin may be newer than the model.
        model = model.changed(measurements=task.measurements)
    if task and task.taxa:
        own, table = model.config.taxa, read_taxa(task.taxa)
        is_ready = task.model and name not in installed_tasks()
        taxa = renamed(own, table) if is_ready else filled_in(own, table, labels=False)
        if (names := [t.name for t in taxa]) != [t.name for t in own]:  # It answers differently.
            model = replace(model, digest=cache_key(model.digest, names))
        model = model.changed(taxa=tuple(taxa))
    return model, task


def _task_model(name: str, train: Train | None) -> Model:
    installed = installed_tasks()
    if name in installed:
        return read_model(installed[name])
    check_task_name(name)
    task = registry().tasks.get(name)
    if task.model:
        return stored_model(task.model)
    if not task.archive or not train:
        raise ModelError(
            f"The task {name!r} comes with no model. "
            f"Train one with `speciesid finetune DATA --task {name} --install {name}`."
        )
    folder = cache_folder("models") / cache_key(name, task.archive.hash, FORMAT_VERSION)
    if not (folder / CONFIG).exists():
        train(task, task.archive, folder)
    return read_model(folder)


def stored_model(reference: PathLike) -> Model:
    if isinstance(reference, str) and reference.startswith(hub.PREFIX):
        return read_hub_model(reference)
    return read_model(local_path(reference))


def classes_behind(p: Prediction) -> tuple[Taxon, ...]:
    """None, unless the model is a task's that opens with no download or training."""
    name = (p.model or "").rpartition("@")[0]
    task = registry().tasks.items.get(name)
    if name in installed_tasks() or (task and isinstance(task.model, Path)):
        with suppress(SpeciesIdError):
            return task_model(name, None)[0].config.taxa
    return ()
