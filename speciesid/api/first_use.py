"""How a task with published photos, but no published weights, gets its model."""

from pathlib import Path

from filelock import FileLock

from speciesid.api.finetuning import finetune
from speciesid.errors import DataError
from speciesid.extend.contracts import Archive, Task
from speciesid.progress import say
from speciesid.reports.metrics import accuracy_line
from speciesid.store.archive import download
from speciesid.store.folder import CONFIG


def build_task_model(task: Task, archive: Archive, folder: Path, device: str) -> None:
    say(
        f"The task {task.name!r} has no published weights, so its model is made now, once: "
        f"downloading {archive.url}, checking it, and training the recipe {task.recipe!r}. "
        "This takes minutes."
    )
    with FileLock(folder.with_suffix(".lock")):
        if (folder / CONFIG).exists():  # Another process made it meanwhile.
            return
        install = f"--task {task.name} --install {task.name}"
        try:
            path = download(archive)
        except DataError as error:
            raise DataError(
                f"{error}\nDownload it on another machine and run "
                f"`speciesid finetune ARCHIVE.zip {install}`, or train on your own photos, a "
                f"folder per species, with `speciesid finetune PHOTOS {install}`."
            ) from error
        say(f"The archive is kept at {path}.")
        result = finetune(path, folder, task=task.name, credit=archive.credit, device=device)
    if result.test:
        say(f"The archive's test split: {accuracy_line(result.test)}")
