"""The check of a task: its model, taxon table and measurements belong together."""

import re
from collections.abc import Sequence

from speciesid.api.loading import stored_model
from speciesid.errors import some
from speciesid.extend.contracts import Task
from speciesid.extend.registry import registry
from speciesid.images.made_up import made_up_pixels
from speciesid.inference.identifier import Identifier
from speciesid.store.hub import PREFIX
from speciesid.taxa.names import NameIndex, name_key
from speciesid.taxa.table import read_taxa
from speciesid.taxa.taxon import Taxon
from speciesid.testing.subject import checking, require
from speciesid.training.recipes import find_recipe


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
    if table:
        labels = {name_key(row.label) for row in table}
        absent = [taxon.label for taxon in model.config.taxa if name_key(taxon.label) not in labels]
        require(not absent, f"its taxon table has no row for these classes: {some(absent)}.")
    answer = Identifier(model, "cpu", task=task).predict(made_up_pixels(1, 224)[0])
    require(answer.candidates, f"its model gives no answer: {answer.error}")
    return model.config.taxa
