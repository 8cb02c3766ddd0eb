"""From a task's name, a folder or a Hub reference to an Identifier."""

import os
from dataclasses import replace
from pathlib import Path

from speciesid.api import PathLike
from speciesid.errors import ModelError, SpeciesIdError
from speciesid.extend.contracts import Task
from speciesid.extend.registry import registry
from speciesid.inference.engine import check_device
from speciesid.inference.identifier import Identifier, Quality
from speciesid.store import hub
from speciesid.store.cache import cache_folder, cache_key
from speciesid.store.config import FORMAT_VERSION
from speciesid.store.folder import CONFIG, Model, read_hub_model, read_model
from speciesid.store.installed import installed_tasks
from speciesid.taxa.table import filled_in, read_taxa, renamed


def load(
    reference: PathLike, *, device: str = "auto", quality: Quality = "standard", crop: bool = True
) -> Identifier:
    """Open a task's model, a model folder, or "hf:owner/name[@revision]".

    A string that names a task means the task, even if a folder has that name too.
    """
    model, task = find_model(reference, device)
    return Identifier(model, device, quality=quality, crop=crop, task=task)


def find_model(reference: PathLike, device: str) -> tuple[Model, Task | None]:
    if isinstance(reference, str) and not reference.startswith(hub.PREFIX):
        could_be_task = os.path.basename(reference) == reference  # noqa: PTH119 (keeps "./name")
        if is_task(reference) or (could_be_task and not Path(reference).exists()):
            return task_model(reference, device)
    return stored_model(reference), None


def is_task(name: str) -> bool:
    return name in registry().tasks.items or name in installed_tasks()


def task_model(name: str, device: str) -> tuple[Model, Task | None]:
    model, task = replace(_task_model(name, device), name=name), registry().tasks.items.get(name)
    if task and task.taxa:
        own, table = model.config.taxa, read_taxa(task.taxa)
        is_ready = task.model and name not in installed_tasks()
        taxa = renamed(own, table) if is_ready else filled_in(own, table, labels=False)
        if (names := [t.name for t in taxa]) != [t.name for t in own]:  # It answers differently.
            model = replace(model, digest=cache_key(model.digest, names))
        model = model.changed(taxa=tuple(taxa))
    return model, task


def _task_model(name: str, device: str) -> Model:
    check_device(device)
    installed = installed_tasks()
    if name in installed:
        return read_model(installed[name])
    if name not in registry().tasks.items:
        raise SpeciesIdError(registry().tasks.missing(name, installed))
    task = registry().tasks.get(name)
    if task.model:
        return stored_model(task.model)
    if not task.archive:
        raise ModelError(
            f"The task {name!r} comes with no model. "
            f"Train one with `speciesid finetune DATA --task {name} --install {name}`."
        )
    folder = cache_folder("models") / cache_key(name, task.archive.hash, FORMAT_VERSION)
    if not (folder / CONFIG).exists():
        from speciesid.api.first_use import build_task_model

        build_task_model(task, task.archive, folder, device)
    return read_model(folder)


def stored_model(reference: PathLike) -> Model:
    if isinstance(reference, str) and reference.startswith(hub.PREFIX):
        return read_hub_model(reference)
    return read_model(Path(reference).expanduser())
