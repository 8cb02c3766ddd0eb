"""From labelled photos to a model folder."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from speciesid.api import PathLike
from speciesid.api.loading import find_model
from speciesid.errors import DataError, ModelError, SpeciesIdError, some
from speciesid.extend.contracts import DataFacts, Measurement, Task
from speciesid.extend.recipe import Recipe
from speciesid.extend.registry import registry
from speciesid.inference.engine import check_device
from speciesid.inference.identifier import Identifier
from speciesid.progress import is_main_process, say
from speciesid.reports.card import model_card
from speciesid.store.folder import Model, claiming, model_files, write_model
from speciesid.store.installed import install_folder
from speciesid.taxa.table import filled_in, read_taxa
from speciesid.taxa.taxon import Taxon
from speciesid.training.dataset import Sample, joined, read_datasets
from speciesid.training.evaluation import Evaluation, evaluate_samples
from speciesid.training.findings import check_findings_file, write_findings
from speciesid.training.job import Job
from speciesid.training.naming import name_classes, only_new
from speciesid.training.recipes import find_recipe, with_settings
from speciesid.training.resuming import has_coarse_split
from speciesid.training.survey import Survey, survey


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


@dataclass(frozen=True)
class Prepared:
    """A data set that has been read, checked and named."""

    survey: Survey
    taxa: tuple[Taxon, ...]
    notes: tuple[str, ...]
    measurements: tuple[Measurement, ...]
    scratch: Path
    field: tuple[Sample, ...] = ()
    """Photos that fit the thresholds, and nothing else."""


def finetune(
    data: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    install: str | None = None,
    task: str | None = None,
    recipe: Recipe | str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    taxa: PathLike | None = None,
    extend: PathLike | None = None,
    thresholds_from: Iterable[PathLike] | PathLike = (),
    credit: str | None = None,
    audit: PathLike | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> TrainingResult:
    """Learn the classes in `data`. The model goes to `out`, to the task `install`, or to both."""
    started = time.monotonic()
    check_device(device)
    known = registry().tasks.get(task) if task else None
    if extend and (recipe or settings):
        raise SpeciesIdError(
            "Extending a model keeps its network, so it takes no recipe or setting."
        )
    recipe = choose_recipe(recipe, known, settings or {})
    folders = [Path(out).expanduser()] if out else []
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
        coarse = has_coarse_split(_checkpoint_of(folders[0]))
        prepared = stack.enter_context(prepare(data, known or its_task, taxa, base, coarse))
        if listing and is_main_process():
            write_findings(prepared.survey.findings, listing)
        datasets = read_datasets(_several(thresholds_from), prepared.scratch)
        if datasets:
            from speciesid.training.thresholds import check_field_photos

            field = tuple(s for samples in datasets for s in samples if s.split != "test")
            check_field_photos((base.config.taxa if base else ()) + prepared.taxa, field)
            prepared = replace(prepared, field=field)
        return make_model(prepared, base or recipe, folders, credit, device, overwrite, started)


def _several(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [
        Path(p).expanduser() for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def _base_model(reference: PathLike, device: str) -> tuple[Model, Task | None]:
    model, task = find_model(reference, device)
    if not model.classifier.spread:
        raise ModelError(
            f"{reference} is in model format 1, which does not record what its classes look like, "
            "so it cannot be extended. Train it again with `speciesid finetune`."
        )
    return model, task


def _checkpoint_of(folder: Path) -> Path:
    return (real := folder.resolve()).with_name(f"{real.name}.checkpoint")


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


@contextmanager
def prepare(
    data: PathLike | Iterable[PathLike],
    task: Task | None,
    taxa: PathLike | None,
    base: Model | None = None,
    coarse: bool = False,
) -> Iterator[Prepared]:
    given = read_taxa(Path(taxa).expanduser()) if taxa else []
    sources = _several(data)
    with tempfile.TemporaryDirectory() as scratch:
        datasets = read_datasets(sources, Path(scratch), extending=bool(base))
        samples = joined(datasets)
        labels = sorted({sample.label for sample in samples})
        facts = DataFacts()
        if task and task.inspect and not base:
            known = filled_in(map(Taxon, labels), given, labels=True)
            names = {t.label: t.scientific_name for t in known if t.scientific_name}
            facts = task.inspect(_counts(samples), names, sources[0])
            given += [
                Taxon(label, name) for label, name in facts.names.items() if label not in names
            ]
        by_label = name_classes(labels, given, task, [{s.label for s in d} for d in datasets])
        samples = only_new(samples, by_label, base.config.taxa) if base else samples
        checked = survey(samples, extending=bool(base), coarse=coarse)
        checked = replace(checked, can_hold_out=not facts.has_altered_copies)
        named = [by_label[label] for label in checked.classes]
        if unnamed := [t.label for t in named if t == Taxon(t.label) and not t.not_wildlife]:
            if given or (task and task.taxa):
                say(f"The taxon table has no row for {some(unnamed)}; these keep their label.")
            elif base:
                say("The new classes have only labels. --taxa would give them ranks and names.")
        if vague := [t.name for t in named if t.scientific_name and t.rank == "unranked"]:
            say(f"These names do not show their rank, which a `rank` column can: {some(vague)}.")
        for note in facts.notes:
            say(f"Note: {note}")
        measurements = task.measurements if task else ()
        yield Prepared(checked, tuple(named), facts.notes, measurements, Path(scratch))


def make_model(
    data: Prepared,
    start: Recipe | Model,
    folders: list[Path],
    credit: str | None,
    device: str,
    overwrite: bool,
    started: float,
) -> TrainingResult:
    """`start` is the recipe for a new model, or the model to extend."""
    # SciPy imports slowly.
    from speciesid.training.extension import extend
    from speciesid.training.thresholds import refit_thresholds
    from speciesid.training.train import train

    job = Job(
        survey=data.survey,
        taxa=data.taxa,
        device=device,
        scratch=data.scratch,
        checkpoint=_checkpoint_of(folders[0]),
        started=started,
    )
    model = train(job, start) if isinstance(start, Recipe) else extend(job, start)
    facts, test, unreadable = model.config.training, None, dict(data.survey.unreadable)
    if isinstance(start, Recipe):
        facts["credit"] = credit
        model = model.changed(notes=data.notes, measurements=data.measurements)
    else:
        unstated = "source and terms not stated."
        facts["credit"] = f"{facts.get('credit') or ''} Added photos: {credit or unstated}".strip()
    if is_main_process():
        if data.field:
            standard = Identifier(model, device)
            model = model.changed(thresholds=refit_thresholds(standard, data.field, unreadable))
            if model.config.extras:
                best = Identifier(model, device, quality="best")
                fitted = refit_thresholds(best, data.field, unreadable)
                model = model.changed(best_thresholds=fitted)
            facts["field_images"] = sum(s.path not in unreadable for s in data.field)
        if data.survey.test:
            try:
                test = evaluate_samples(Identifier(model, device), data.survey.test)
                scores = test.to_dict()
                facts["test"] = {k: scores[k] for k in ("accuracy", "top5_accuracy", "images")}
            except DataError as error:  # A useless test split is no reason to lose the model.
                say(f"The test split was not scored. {error}")
        files = model_files(model, model_card(model.config))
        for folder in folders:
            write_model(folder, files, overwrite)
        if "steps" in facts and isinstance(
            start, Recipe
        ):  # Otherwise any checkpoint there is another run's.
            job.checkpoint.unlink(missing_ok=True)
    return TrainingResult(
        folder=folders[0],
        classes=len(data.taxa),
        images=facts["images"] if isinstance(start, Recipe) else len(data.survey.labels),
        held_out_accuracy=facts.get("held_out", {}).get("accuracy"),
        held_out_images=facts.get("held_out", {}).get("images", 0),
        test=test,
        unreadable={str(path): why for path, why in unreadable.items()},
    )


def _counts(samples: list[Sample]) -> dict[str, dict[str, int]]:
    splits = {sample.split or "train" for sample in samples}
    return {
        split: dict(Counter(s.label for s in samples if (s.split or "train") == split))
        for split in splits
    }
