"""From labelled photos to a model folder."""

import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from speciesid.data.archive import download
from speciesid.data.audit import TrainingSet
from speciesid.data.dataset import data_sources, read_datasets
from speciesid.data.findings import check_findings_file, write_findings
from speciesid.data.prepare import prepare
from speciesid.engines import check_device
from speciesid.errors import DataError, ModelError, SpeciesIdError, some
from speciesid.evaluation.metrics import Evaluation, evaluate_samples
from speciesid.evaluation.report import accuracy_line
from speciesid.files import PathLike, local_path
from speciesid.models.card import model_card
from speciesid.models.config import Score
from speciesid.models.folder import CONFIG, Model, claiming, model_files, write_model
from speciesid.models.installed import install_folder
from speciesid.models.tasks import find_model
from speciesid.pipeline import Pipeline
from speciesid.plugin.contracts import Archive, Task
from speciesid.plugin.recipe import Recipe
from speciesid.plugin.registry import registry
from speciesid.progress import is_main_process, log
from speciesid.spreadsheet import TableLike
from speciesid.training.recipes import find_recipe, with_settings
from speciesid.training.thresholds import check_field_photos, with_field_thresholds
from speciesid.training.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    folder: Path
    classes: int
    images: int
    held_out_accuracy: float | None
    """Top-1 by cross-validation or on validation photos. None if no photo was held out."""
    held_out_images: int
    test: Evaluation | None
    unreadable: dict[str, str]
    """Paths, with the reason for each."""


def finetune(
    data: "TableLike | Iterable[TableLike]",
    out: PathLike | None = None,
    *,
    install: str | None = None,
    task: str | None = None,
    recipe: Recipe | str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    taxa: "TableLike | None" = None,
    language: str | None = None,
    extend: PathLike | None = None,
    thresholds_from: "TableLike | Iterable[TableLike]" = (),
    credit: str | None = None,
    audit: PathLike | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> TrainingResult:
    """Learn the classes in `data`. The model goes to `out`, to the task `install`, or to both."""
    started = time.monotonic()
    check_device(device)
    language = registry().languages.code(language)
    known = registry().tasks.get(task) if task else None
    if extend and (recipe or settings):
        raise SpeciesIdError(
            "Extending a model keeps its network, so it takes no recipe or setting."
        )
    recipe = choose_recipe(recipe, known, settings or {})
    folders = [local_path(out)] if out else []
    if install:
        folders.append(install_folder(install))
        taken = registry().tasks.items.get(install)
        if taken and taken.model and not overwrite:
            raise ModelError(
                f"The task {install!r} already has a model. Choose another name, or pass "
                "--overwrite to use yours in its place."
            )
    if not folders:
        raise SpeciesIdError("Say where the model goes: --out DIR, --install NAME, or both.")
    folders = list({folder.resolve(): folder for folder in folders}.values())
    if (listing := Path(audit).expanduser() if audit else None) and listing.exists():
        check_findings_file(listing)
    with ExitStack() as stack:
        for folder in folders:
            if is_main_process():
                stack.enter_context(claiming(folder, overwrite))
        base, its_task = _base_model(extend, device) if extend else (None, None)
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        space = Workspace(folders[0], scratch, device, started)
        old = base.config.taxa if base else ()
        checked = prepare(
            data_sources(data),
            scratch,
            known or its_task,
            taxa,
            old,
            space.has_coarse_split(),
            language,
        )
        if listing and is_main_process():
            write_findings(checked.findings, listing)
        if datasets := read_datasets(data_sources(thresholds_from), scratch):
            field = tuple(s for samples in datasets for s in samples if s.split != "test")
            check_field_photos(old + checked.taxa, field)
            checked = replace(checked, field=field)
        return make_model(checked, base or recipe, space, folders, credit, overwrite)


def _base_model(reference: PathLike, device: str) -> tuple[Model, Task | None]:
    model, task = find_model(reference, partial(train_on_first_use, device=device))
    if not model.head.covariance and not model.config.prompts:
        raise ModelError(
            f"{reference} is in model format 1, which does not record what its classes look like, "
            "so it cannot be extended. Train it again with `speciesid finetune`."
        )
    # What a task says of its ready model need not hold for this one.
    notes = [note for note in model.config.notes if not task or note not in task.notes]
    return model.changed(notes=tuple(notes)), task


def choose_recipe(
    reference: Recipe | str | Path | None, task: Task | None, settings: Mapping[str, Any]
) -> Recipe:
    """A recipe that was written to keep pretrained weights frozen is never given random ones."""
    written = find_recipe(reference or (task.recipe if task else "auto"))
    recipe = with_settings(written, settings)
    if not settings or not (random := _without_weights(recipe)) or _without_weights(written):
        return recipe
    if not recipe.phases:
        raise SpeciesIdError(
            f"{some(random)} would start from random weights, and {recipe.name!r} keeps the "
            "backbone frozen. Use --recipe finetune."
        )
    return replace(recipe, candidates=tuple(c for c in recipe.candidates if c not in random))


def _without_weights(recipe: Recipe) -> list[str]:
    names = recipe.candidates or (recipe.backbone,)
    return [n for n in names if not recipe.pretrained or not registry().backbone(n)[0].weights]


def make_model(
    data: TrainingSet,
    start: Recipe | Model,
    space: Workspace,
    folders: list[Path],
    credit: str | None = None,
    overwrite: bool = False,
) -> TrainingResult:
    """`start` is the recipe for a new model, or the model to extend."""
    # SciPy imports slowly.
    from speciesid.training.auto import train
    from speciesid.training.update import add_classes

    if isinstance(start, Recipe):
        trained = train(data, start, space)
        model, has_checkpoint = trained.model, trained.has_checkpoint
        model = model.changed(notes=data.notes, measurements=data.measurements)
    else:
        model, has_checkpoint = add_classes(data, start, space.device), False
        added = credit or "source and terms not stated."
        credit = f"{start.config.training.credit or ''} Added photos: {added}".strip()
    model, test, unreadable = model.with_facts(credit=credit), None, dict(data.unreadable)
    if is_main_process():
        if data.field:
            model = with_field_thresholds(model, space.device, data.field, unreadable)
        if data.test:
            try:
                test = evaluate_samples(Pipeline(model, space.device), data.test)
                score = Score(
                    accuracy=test.accuracy, top5_accuracy=test.top5_accuracy, images=test.images
                )
                model = model.with_facts(test=score)
            except DataError as error:  # A useless test split is no reason to lose the model.
                log.warning(f"The test split was not scored. {error}")
        files = model_files(model, model_card(model.config))
        for folder in folders:
            write_model(folder, files, overwrite)
        if has_checkpoint:  # Otherwise any checkpoint there is another run's.
            space.checkpoint.unlink(missing_ok=True)
    facts = model.config.training
    return TrainingResult(
        folder=folders[0],
        classes=len(data.taxa),
        images=facts.images if isinstance(start, Recipe) else len(data.labels),
        held_out_accuracy=facts.held_out.accuracy if facts.held_out else None,
        held_out_images=facts.held_out.images if facts.held_out else 0,
        test=test,
        unreadable={str(path): why for path, why in unreadable.items()},
    )


def train_on_first_use(task: Task, archive: Archive, folder: Path, device: str) -> None:
    log.warning(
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
        log.info(f"The archive is kept at {path}.")
        result = finetune(path, folder, task=task.name, credit=archive.credit, device=device)
    if result.test:
        log.info(f"The archive's test split: {accuracy_line(result.test)}")
