"""The three things a program asks for: load a model, measure one, make one."""

import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from speciesid.errors import DataError, ModelError
from speciesid.extend.contracts import Recipe
from speciesid.extend.registry import registry
from speciesid.inference.engine import check_device
from speciesid.inference.identifier import Identifier
from speciesid.progress import say
from speciesid.reports.card import model_card
from speciesid.store import hub
from speciesid.store.folder import check_destination, read_hub_model, read_model, write_model
from speciesid.taxa.table import read_taxa
from speciesid.training.dataset import read_dataset
from speciesid.training.evaluation import Evaluation, evaluate_samples
from speciesid.training.frozen import train_frozen

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    folder: Path
    classes: int
    images: int
    cross_validated_accuracy: float
    test: Evaluation | None
    unreadable: dict[str, str]
    """Paths, with the reason for each."""


def load(reference: PathLike, *, device: str = "auto") -> Identifier:
    """Open a task's model, a model folder, or "hf:owner/name[@revision]".

    A string that names a task means the task, even if a folder has that name too.
    """
    if isinstance(reference, str) and not reference.startswith(hub.PREFIX):
        could_be_task = os.path.basename(reference) == reference  # noqa: PTH119 (keeps "./name")
        if reference in registry().tasks.items or (could_be_task and not Path(reference).exists()):
            return load_task(reference, device)
    return load_model(reference, device)


def load_task(name: str, device: str) -> Identifier:
    task = registry().tasks.get(name)
    if task.model is None:
        raise ModelError(
            f"The task {name!r} comes with no model. "
            f"Train one with `speciesid finetune DATA --task {name} --out DIR`."
        )
    return load_model(task.model, device)


def load_model(reference: PathLike, device: str) -> Identifier:
    if isinstance(reference, str) and reference.startswith(hub.PREFIX):
        return Identifier(read_hub_model(reference), device)
    return Identifier(read_model(Path(reference).expanduser()), device)


def evaluate(model: Identifier | PathLike, data: PathLike) -> Evaluation:
    """Score a model on a folder per class. Of split folders, the most held-out one is used."""
    identifier = model if isinstance(model, Identifier) else load(model)
    samples = read_dataset(Path(data).expanduser())
    if split := samples[-1].split:
        say(f"Scoring the {split} split.")
    return evaluate_samples(identifier, [sample for sample in samples if sample.split == split])


def finetune(
    data: PathLike,
    out: PathLike,
    *,
    task: str | None = None,
    recipe: Recipe | str | None = None,
    backbone: str | None = None,
    taxa: PathLike | None = None,
    credit: str | None = None,
    device: str = "auto",
    overwrite: bool = False,
) -> TrainingResult:
    """Learn the classes in `data` and write a model folder to `out`."""
    out = Path(out).expanduser()
    check_device(device)
    if task:
        known = registry().tasks.get(task)
        recipe, taxa = recipe or known.recipe, taxa or known.taxa
    if not isinstance(recipe, Recipe):
        recipe = registry().recipes.get(recipe or "quick")
    recipe = replace(recipe, backbone=backbone or recipe.backbone)
    table = read_taxa(Path(taxa).expanduser()) if taxa else []
    samples = read_dataset(Path(data).expanduser())
    check_destination(out, overwrite)

    unreadable: dict[Path, str] = {}
    with tempfile.TemporaryDirectory() as scratch:
        model = train_frozen(samples, recipe, table, device, Path(scratch), unreadable)
        facts = model.config.training
        facts["credit"] = credit
        test = None
        if held_back := [sample for sample in samples if sample.split == "test"]:
            try:
                test = evaluate_samples(Identifier(model, device), held_back)
                scores = test.to_dict()
                facts["test"] = {k: scores[k] for k in ("accuracy", "top5_accuracy", "images")}
            except DataError as error:  # A useless test folder is no reason to lose the model.
                say(f"The test split was not scored. {error}")
        write_model(out, model, model_card(model.config), overwrite)
    return TrainingResult(
        folder=out,
        classes=len(model.config.taxa),
        images=facts["images"],
        cross_validated_accuracy=facts["cross_validation"]["accuracy"],
        test=test,
        unreadable={str(path): why for path, why in unreadable.items()}
        | (test.unreadable if test else {}),
    )
