"""From labelled photos to a model folder."""

import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from speciesid.data.archive import download
from speciesid.data.audit import NO_PHOTOS, TrainingSet
from speciesid.data.dataset import read_datasets
from speciesid.data.findings import check_findings_file, write_findings
from speciesid.data.naming import name_classes
from speciesid.data.prepare import prepare
from speciesid.engines import check_device
from speciesid.errors import DataError, ModelError, NoArchive, SpeciesIdError, some
from speciesid.evaluation.metrics import Evaluation, evaluate_samples
from speciesid.evaluation.overlap import with_hashes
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
from speciesid.spreadsheet import TableLike, table_file, table_files
from speciesid.taxonomy.checklist import listed_taxa
from speciesid.taxonomy.table import filled_in, read_taxa
from speciesid.taxonomy.taxon import Taxon
from speciesid.training.recipes import find_recipe, with_settings
from speciesid.training.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    folder: Path
    classes: int
    images: int
    held_out_accuracy: float | None
    """Top-1 by cross-validation or on validation photos. None if no photo was held out."""
    held_out_images: int
    held_out_method: str | None = None
    """With how the split was made."""
    updated: tuple[str, ...] = ()
    """The classes that an extended model had already."""
    at_risk: dict[str, str] = field(default_factory=dict)
    """Its classes that may lose photos to those that it was taught, with the reason for each."""
    test: Evaluation | None
    unreadable: dict[str, str]
    """Paths, with the reason for each."""


def finetune(
    data: "TableLike | Iterable[TableLike]" = (),
    out: PathLike | None = None,
    *,
    install: str | None = None,
    task: str | None = None,
    recipe: Recipe | str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    names: "TableLike | Iterable[str] | None" = None,
    taxa: "TableLike | None" = None,
    boxes: PathLike | None = None,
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
    sources, settings = table_files(data), settings or {}
    if names is not None and (extend or recipe or settings.keys() - {"backbone"}):
        raise SpeciesIdError("A model from --names takes no --extend, recipe or setting.")
    if names is None and not sources:
        raise SpeciesIdError("Give it labelled photos, or a species list with --names.")
    recipe = choose_recipe(recipe, known, settings if names is None else {})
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
        old = base.config.taxa if base else _listed(names, known, taxa, language)
        checked, is_coarse = NO_PHOTOS, space.has_coarse_split()
        if sources:
            checked = prepare(
                sources, scratch, known or its_task, taxa, old, is_coarse, language, boxes
            )
        if listing and is_main_process():
            write_findings(checked.findings, listing)
        everything = tuple(dict.fromkeys(old + checked.taxa))
        if names is not None and (unlisted := [t.name for t in everything[len(old) :]]):
            log.warning(
                f"These folders are not on the list, and become classes too: {some(unlisted, 30)}. "
                "If the list has one under another name, write both names on its line."
            )
        if datasets := read_datasets(table_files(thresholds_from), scratch):
            from speciesid.training.thresholds import check_field_photos

            photos = tuple(s for samples in datasets for s in samples if s.split != "test")
            is_from_names = names is not None or bool(base and base.config.prompts)
            check_field_photos(everything, photos, needs_others=not is_from_names)
            checked = replace(checked, field=photos)
        if names is not None:
            from speciesid.training.names import listed_model

            base = listed_model(everything, settings.get("backbone"), checked, space)
            base = base.changed(measurements=known.measurements if known else ())
        return make_model(checked, base or recipe, space, folders, credit, overwrite, bool(extend))


def _listed(
    names: "TableLike | Iterable[str] | None",
    task: Task | None,
    taxa: "TableLike | None",
    language: str | None,
) -> tuple[Taxon, ...]:
    if names is None:
        return ()
    listed = listed_taxa(names)
    given = filled_in(listed, [] if taxa is None else read_taxa(table_file(taxa)), labels=True)
    found = name_classes([taxon.label for taxon in listed], given, task, [], language)
    if len(found) < 2:
        raise DataError(f"The list has {some(found) or 'no name'}. A model needs at least two.")
    log.info(f"The list has {len(found):,} classes: {some((t.name for t in found.values()), 30)}.")
    if (
        task
        and task.taxonomy
        and (odd := [t.name for t in found.values() if not t.scientific_name])
    ):
        log.warning(f"The task {task.name} has no species named {some(odd, 30)}. Give full names.")
    # Two names of one species would halve each other's probability.
    return tuple({taxon.name: taxon for taxon in found.values()}.values())


def _base_model(reference: PathLike, device: str) -> tuple[Model, Task | None]:
    model, task = find_model(reference, partial(train_on_first_use, device=device))
    if not model.head.covariance and not model.config.prompts:
        raise ModelError(
            f"{reference} is in model format 1, which does not record what its classes look like, "
            "so it cannot be extended. Train it again with `speciesid finetune`."
        )
    return model, task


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
    extends: bool = False,
) -> TrainingResult:
    """`start` is the recipe for a new model, one from names, or the model that it `extends`."""
    # SciPy imports slowly.
    from speciesid.training.auto import train
    from speciesid.training.thresholds import with_field_thresholds
    from speciesid.training.update import taught

    at_risk: dict[str, str] = {}
    if isinstance(start, Recipe):
        trained = train(data, start, space)
        model, has_checkpoint = trained.model, trained.has_checkpoint
        model = model.changed(notes=data.notes, measurements=data.measurements)
    else:
        model, at_risk = taught(data, start, space.device) if data.photos else (start, {})
        has_checkpoint = False
    had = {t.label for t in start.config.taxa} if extends and isinstance(start, Model) else set()
    if had:
        added = credit or "source and terms not stated."
        credit = f"{model.config.training.credit or ''} Added photos: {added}".strip()
    hashes = with_hashes(model.config.training.photo_hashes, data.photos)
    model, test, unreadable = (
        model.with_facts(credit=credit, photo_hashes=hashes),
        None,
        dict(data.unreadable),
    )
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
        classes=sum(taxon.label not in had for taxon in model.config.taxa),
        images=facts.images if isinstance(start, Recipe) else len(data.labels),
        held_out_accuracy=facts.held_out.accuracy if facts.held_out else None,
        held_out_images=facts.held_out.images if facts.held_out else 0,
        held_out_method=facts.held_out.method if facts.held_out else None,
        updated=tuple(taxon.name for taxon in data.taxa if taxon.label in had),
        at_risk=at_risk,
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
            raise NoArchive(
                f"{error}\nDownload it on another machine and run "
                f"`speciesid finetune ARCHIVE.zip {install}`, or train on your own photos, a "
                f"folder per species, with `speciesid finetune PHOTOS {install}`."
            ) from error
        log.info(f"The archive is kept at {path}.")
        result = finetune(path, folder, task=task.name, credit=archive.credit, device=device)
    if result.test:
        log.info(f"The archive's test split: {accuracy_line(result.test)}")
