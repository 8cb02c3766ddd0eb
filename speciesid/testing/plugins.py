"""Checks of tasks and recipes, and of an installed plugin as a whole."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from PIL import Image

from speciesid.errors import SpeciesIdError, some
from speciesid.identifier import Identifier, load
from speciesid.media.synthetic import synthetic_pixels
from speciesid.models.hub import PREFIX
from speciesid.models.tasks import stored_model
from speciesid.pipeline import Pipeline
from speciesid.plugin.contracts import Task
from speciesid.plugin.recipe import Recipe
from speciesid.plugin.registry import Plugin, registry
from speciesid.taxonomy.names import NameIndex, name_key
from speciesid.taxonomy.table import read_taxa
from speciesid.taxonomy.taxon import Taxon
from speciesid.testing.networks import check_attention, check_backbone
from speciesid.testing.stages import check_command, check_detector, check_format, check_prior
from speciesid.testing.subject import checking, require
from speciesid.training.finetune import finetune
from speciesid.training.recipes import find_recipe, with_settings

# In a process of its own, since this one has imported torch.
_REGISTER = """
import sys
from importlib.metadata import entry_points
sys.path = sys.argv[2:]
from speciesid.plugin.registry import Registry
Registry(entry_points(group="speciesid", name=sys.argv[1]))
print("torch" in sys.modules)
"""


def check_plugin(name: str) -> None:
    """`check_registration`, and the check of each thing that the plugin lists."""
    check_registration(name)
    checks = {
        "backbone": check_backbone,
        "attention": check_attention,
        "recipe": check_recipe,
        "task": check_task,
        "detector": _check_detector_if_possible,
        "prior": partial(_unless_refused, check_prior),
        "format": _check_format_if_possible,
        "command": check_command,
    }
    for each in _installed(name).provides:
        kind, _, item = each.partition(" ")
        checks[kind](item)  # type: ignore[operator]


def _check_format_if_possible(name: str) -> None:
    if name != "camtrap-dp":  # It needs events and a project's facts, and has tests of its own.
        check_format(name)


def _check_detector_if_possible(name: str) -> None:
    if registry().detectors.get(name).build:
        _unless_refused(check_detector, name)


def _unless_refused(check: Callable[[str], None], name: str) -> None:
    """Only its author knows what value a detector or a prior needs."""
    try:
        check(name)
    except AssertionError as error:
        is_refusal = isinstance(error.__cause__, SpeciesIdError) and not error.__cause__.__cause__
        if not is_refusal:
            raise


def check_registration(name: str) -> None:
    """The plugin loads with no problem and no name clash, and without importing torch."""
    problems = _installed(name).problems
    require(not problems, f"The plugin {name!r} has problems: {'; '.join(problems)}")
    command = [sys.executable, "-c", _REGISTER, name, *sys.path]
    done = subprocess.run(command, capture_output=True, check=True)
    require(
        done.stdout.split()[-1] == b"False",
        f"The plugin {name!r} imports torch when it is registered, which adds seconds to every "
        "command. Import torch, timm and your own modules that use them inside `build`, and "
        "do not import * from speciesid.",
    )


def _installed(name: str) -> Plugin:
    if plugin := registry().plugin(name):
        return plugin
    raise AssertionError(
        f"No plugin named {name!r} is installed. Run `pip install -e .` in its folder. "
        f"These are: {some((plugin.name for plugin in registry().plugins), 12)}."
    )


def check_task(task: Task | str) -> None:
    """A model is opened and asked. An archive is not downloaded."""
    with checking(registry().tasks, task) as name:
        task = registry().tasks.get(name)
        find_recipe(task.recipe)
        taxa: Sequence[Taxon] = read_taxa(task.taxa) if task.taxa else []
        if task.archive:
            require(
                re.fullmatch(r"sha256:[0-9a-f]{64}|git:[0-9a-f]{40}", task.archive.hash),
                "its archive's hash must be sha256:DIGEST or git:DIGEST.",
            )
        if task.model:
            taxa = [*taxa, *_check_model(task, taxa)]
        index = NameIndex(taxa)
        for measurement in task.measurements if taxa else ():
            strays = [name for name in measurement.ranges if not index.find(name)]
            require(not strays, f"{measurement.name} has ranges for no class: {some(strays)}.")


def _check_model(task: Task, table: Sequence[Taxon]) -> Sequence[Taxon]:
    require(
        not str(task.model).startswith(PREFIX) or re.search(r"@[0-9a-f]{40}$", str(task.model)),
        "its Hub model could change under it. Pin a commit: hf:owner/name@COMMIT.",
    )
    assert task.model
    model = stored_model(task.model)
    if table and not model.config.prompts:
        labels = {name_key(row.label) for row in table}
        absent = [taxon.label for taxon in model.config.taxa if name_key(taxon.label) not in labels]
        require(not absent, f"its taxon table has no row for these classes: {some(absent)}.")
    answer = Identifier(Pipeline(model, "cpu")).predict(synthetic_pixels(1, 224)[0])
    require(answer.candidates, f"its model gives no answer: {answer.error}")
    return model.config.taxa


def check_recipe(recipe: Recipe | str) -> None:
    """Its values and names hold, and its head, or an epoch of each phase, gives a model."""
    with checking(registry().recipes, recipe) as name, tempfile.TemporaryDirectory() as scratch:
        whole = with_settings(registry().recipes.get(name), {})
        for backbone in (*whole.candidates, *(whole.extra_backbones or ())):
            registry().backbone(backbone)
        brief = replace(
            whole,
            pretrained=whole.pretrained and not whole.phases,
            extra_backbones=None,
            minutes=None,
            batch_size=2,
            phases=tuple(replace(phase, epochs=1) for phase in whole.phases),
        )
        photos, pictures = Path(scratch, "photos"), synthetic_pixels(4, 64)
        for number, picture in enumerate(pictures):
            (folder := photos / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(picture).save(folder / f"{number}.png")
        result = finetune(photos, Path(scratch, "model"), recipe=brief, device="torch-cpu")
        answer = load(result.folder, device="torch-cpu").predict(pictures[0])
        require(len(answer.candidates) == 2, f"its model gives no answer: {answer.error}")
