"""Training on a review's verdicts, in the background."""

import logging
import re
import tempfile
import threading
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from speciesid.errors import DataError, SpeciesIdError, describe
from speciesid.files import PathLike
from speciesid.formats.corrections import Row
from speciesid.progress import log, printable, watching
from speciesid.web.server.project import Project
from speciesid.web.server.shelf import Shelf
from speciesid.web.server.store import as_csv


class _Warnings(logging.Handler):
    """Collects those of the thread that made it."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._thread = threading.get_ident()
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.messages.append(printable(record.getMessage()))


class Teacher:
    def __init__(self, shelf: Shelf, project: Project) -> None:
        self._shelf, self._project, self._turn = shelf, project, threading.Lock()
        self.state: dict[str, Any] = {"status": "idle"}

    def start(self) -> None:
        with self._turn:
            if self.state["status"] == "running":
                return
            rows = [r for r in self._project.judged() if r["verdict"] != "discarded"]
            if not (rows := [row for row in rows if row.get("label")]):
                raise DataError(
                    "There is nothing to learn from yet. Confirm or correct some species first: "
                    "a genus or a family teaches nothing."
                )
            self._progress("Starting", 0, 0)
        threading.Thread(target=self._run, args=(rows,), daemon=True).start()

    def _progress(self, step: str, done: int, total: int) -> None:
        self.state = {"status": "running", "step": step, "done": done, "total": total}

    def _run(self, rows: Sequence[Row]) -> None:
        watching.set(self._progress)
        log.addHandler(warnings := _Warnings())
        try:
            state = {"status": "done", **self._train(rows)}
        except Exception as error:  # Whatever it is, the page must hear of it.
            why = str(error) if isinstance(error, SpeciesIdError) else describe(error)
            state = {"status": "failed", "error": printable(why)}
        finally:
            log.removeHandler(warnings)
        self.state = state | {"warnings": warnings.messages}

    def _train(self, rows: Sequence[Row]) -> dict[str, Any]:
        from speciesid.training.finetune import finetune

        base, name = self._base()
        stem = re.sub(r"[^\w-]+", "-", re.sub(r"^my-|-\d+$", "", name))[:50]
        names = self._shelf.names()
        task = next(each for n in count(1) if (each := f"my-{stem}-{n}") not in names)
        with tempfile.TemporaryDirectory() as scratch:
            (table := Path(scratch, "verdicts.csv")).write_bytes(as_csv(rows))
            result = finetune(
                table,
                install=task,
                extend=base,
                recipe=None if base else "quick",
                device=self._shelf.device,
            )
        return {
            "task": task,
            "extends": name if base else None,
            "images": result.images,
            "new_classes": result.classes,
            "updated": result.updated,
            "at_risk": result.at_risk,
            "held_out_accuracy": result.held_out_accuracy,
            "held_out_images": result.held_out_images,
            "held_out_method": result.held_out_method,
        }

    def _base(self) -> tuple[PathLike | None, str]:
        """The model to extend, and its name. Without one, the verdicts make a new model."""
        if given := self._shelf.given:
            return self._shelf.reference, given.model.name
        return (task := self._project.task), task or "model"
