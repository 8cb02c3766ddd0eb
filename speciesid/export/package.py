"""From a model to an installable plugin."""

import re
import shutil
from pathlib import Path

from speciesid.errors import SpeciesIdError, some
from speciesid.export.sharing import check_text, shareable
from speciesid.files import PathLike, filling
from speciesid.models.blueprint import packages_needed
from speciesid.models.card import used_with
from speciesid.models.folder import CARD, CONFIG, WEIGHTS, model_file
from speciesid.models.hub import PREFIX
from speciesid.models.installed import installed_tasks
from speciesid.plugin.registry import registry
from speciesid.plugin.scaffold import package_files, package_name
from speciesid.progress import log


def new_plugin(
    name: str, model: PathLike, out: PathLike, *, description: str | None = None
) -> Path:
    """Write a package that supplies `model` as the task `name`. A Hub model is only pinned."""
    _check_name(name)
    folder = Path(out).expanduser()
    if folder.is_file() or any(p.name not in (".git", ".DS_Store") for p in folder.glob("*")):
        raise SpeciesIdError(f"{folder} is in use. A plugin needs a new or empty folder.")
    source = shareable(model)
    pinned = None
    if isinstance(model, str) and model.startswith(PREFIX):
        pinned = f"{source.model.name}@{source.folder.name}"  # The Hub's cache names the commit.
    taxa = source.model.config.taxa
    description = description or f"{len(taxa)} classes: {some((t.name for t in taxa), 3)}."
    check_text("The description", description)
    needs = packages_needed(source.model.config)
    files = package_files(name, description, pinned, needs)
    inside = f"{package_name(name)}/model"
    if not pinned:
        files[f"{inside}/{CARD}"] = used_with(source.card, f"--task {name}")
    with filling(folder) as new:
        for path, text in files.items():
            (new / path).parent.mkdir(parents=True, exist_ok=True)
            (new / path).write_text(text, "utf-8", newline="\n")
        for each in () if pinned else (CONFIG, WEIGHTS):
            shutil.copyfile(model_file(source.folder, each), new / inside / each)
    if needs:
        log.warning(f"Note: whoever installs it also needs {some(needs)}.")
    if own := installed_tasks().get(name):
        log.warning(
            f"Note: on this machine, --task {name} means your model in {own}, until you delete it."
        )
    return folder


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z]([-_]?[A-Za-z0-9]){0,31}", name):
        raise SpeciesIdError(
            "A plugin's name starts with a letter, and has up to 32 letters a to z or digits, "
            f"perhaps with - or _ between them, unlike {name!r}."
        )
    package = package_name(name)
    for plugin in registry().plugins:
        distribution = plugin.distribution.lower().replace("-", "_")
        clashes = package in (distribution, package_name(plugin.name))
        # Installing replaces a package of the same name, so that must be an earlier version.
        is_earlier = distribution == package and set(plugin.provides) <= {f"task {name}"}
        if (clashes or f"task {name}" in plugin.provides) and not is_earlier:
            raise SpeciesIdError(f"{plugin.distribution} already uses {name!r}. Choose another.")
