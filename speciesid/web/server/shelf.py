"""The models that the app offers. A request names one, and never a path."""

import threading
from typing import Any

from speciesid.engines import check_device
from speciesid.errors import SpeciesIdError, did_you_mean
from speciesid.files import PathLike
from speciesid.identifier import Identifier, load
from speciesid.models.installed import installed_tasks
from speciesid.models.tasks import untrained_task
from speciesid.pipeline.shared import SharedPipeline
from speciesid.plugin.registry import registry
from speciesid.taxonomy.taxon import Taxon


class Shelf:
    def __init__(self, model: Identifier | PathLike | None, device: str) -> None:
        check_device(device)
        self.device, self._opening = device, threading.Lock()
        self._opened: dict[str, Identifier] = {}
        self.given: Identifier | None = None
        self.reference: PathLike | None = None
        self.default = next((t.name for t in registry().tasks.items.values() if t.model), "")
        if model is not None:
            self.given = model if isinstance(model, Identifier) else load(model, device=device)
            self.default = self.given.model.name
            self.reference = self.given.model.folder if isinstance(model, Identifier) else model
            self._opened[self.default] = _shared(self.given)

    @property
    def classes(self) -> tuple[Taxon, ...]:
        return self.given.taxa if self.given else ()

    def prefer(self, task: str | None) -> None:
        if task and not self.given:
            self.default = task

    def names(self) -> list[str]:
        tasks = (t.name for t in registry().tasks.items.values() if t.model or t.archive)
        return list(dict.fromkeys([self.default, *tasks, *installed_tasks()]))

    def describe(self, name: str) -> dict[str, Any]:
        task, opened = registry().tasks.items.get(name), self._opened.get(name)
        measurements = opened.measurements if opened else task.measurements if task else ()
        return {
            "name": name,
            "description": task.description if task else "Your own model.",
            "ready": bool(opened) or not untrained_task(name),
            "measurements": {each.name: each.description for each in measurements},
        }

    def get(self, name: str | None) -> Identifier:
        if opened := self._opened.get(name := name or self.default):
            return opened
        if name not in (names := self.names()):
            raise SpeciesIdError(f"There is no task named {name!r}.{did_you_mean(name, names)}")
        with self._opening:
            if name not in self._opened:
                self._opened[name] = _shared(load(name, device=self.device))
            return self._opened[name]


def _shared(identifier: Identifier) -> Identifier:
    own = identifier.pipeline
    return Identifier(SharedPipeline(own.model, own.device, own.best, own.crop))
