"""From a task's name, a folder or a Hub reference to a model."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from speciesid.errors import ModelError, SpeciesIdError
from speciesid.files import PathLike, local_path
from speciesid.models import hub
from speciesid.models.cache import cache_folder, cache_key
from speciesid.models.folder import CONFIG, Model, digest_of, read_hub_model, read_model
from speciesid.models.installed import check_task_name, installed_tasks, is_task
from speciesid.plugin.contracts import Archive, Task
from speciesid.plugin.registry import registry
from speciesid.records import Prediction
from speciesid.taxonomy.table import filled_in, is_label_map_of, read_taxa, renamed
from speciesid.taxonomy.taxon import BROAD, Taxon

# Raising this trains every task's cached model again.
_TRAINED = 2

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
    is_ready = task and task.model and name not in installed_tasks()
    if task and is_ready:
        model = replace(model, scope=task.notes)
    if task and task.taxa and not model.config.prompts:  # Its names are what it was made of.
        own, table = model.config.taxa, read_taxa(task.taxa)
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
    if not ((folder := _cached(name, task.archive)) / CONFIG).exists():
        train(task, task.archive, folder)
    return read_model(folder)


def _cached(name: str, archive: Archive) -> Path:
    return cache_folder("models") / cache_key(name, archive.hash, _TRAINED)


def untrained_task(reference: object) -> Task | None:
    """The task, if opening it would first download its photos and train."""
    task = registry().tasks.items.get(reference) if isinstance(reference, str) else None
    if not task or task.model or not task.archive or task.name in installed_tasks():
        return None
    return None if (_cached(task.name, task.archive) / CONFIG).exists() else task


def stored_model(reference: PathLike) -> Model:
    if isinstance(reference, str) and reference.startswith(hub.PREFIX):
        return read_hub_model(reference)
    return read_model(local_path(reference))


def task_with(digest: str) -> str | None:
    """The task that ships the model whose hash starts so. Its name may once have been another."""
    for name, task in registry().tasks.items.items() if digest else ():
        with suppress(OSError):
            if isinstance(task.model, Path) and digest_of(task.model).startswith(digest):
                return name
    return None


def task_behind(p: Prediction) -> str | None:
    """The task whose model made a record, if that opens with no download or training."""
    name, _, digest = (p.model or "").rpartition("@")
    if name in installed_tasks():
        return name
    task = registry().tasks.items.get(task_with(digest) or name)
    return task.name if task and isinstance(task.model, Path) else None


def classes_behind(p: Prediction) -> tuple[Taxon, ...]:
    if name := task_behind(p):
        with suppress(SpeciesIdError):
            return task_model(name, None)[0].config.taxa
    return ()


def classes_by_label(
    model: Model, labels: Iterable[str], language: str | None = None
) -> dict[str, list[int]]:
    """For each label of some photos, the positions of the classes that would be right."""
    taxa, labels, task = model.config.taxa, sorted(labels), registry().tasks.items.get(model.name)
    table = read_taxa(task.taxa) if task and task.taxa and model.config.prompts else []
    if table and is_label_map_of(table, labels):  # Its task's own data set, which it never saw.
        within: dict[str | None, list[int]] = defaultdict(list)
        for position, taxon in enumerate(taxa):
            for name in {taxon.name, *map(taxon.ancestor, BROAD)}:
                within[name].append(position)
        rows = filled_in(map(Taxon, labels), table, labels=True)
        return {row.label: within[row.scientific_name or ""] for row in rows}
    index = registry().languages.index(taxa, labels, language)
    return {label: index.find(label) for label in labels}
