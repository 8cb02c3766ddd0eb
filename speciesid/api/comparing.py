"""Training several variants of a recipe on one split."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from speciesid.api import PathLike
from speciesid.api.finetuning import Prepared, choose_recipe, make_model, prepare
from speciesid.errors import DataError, SpeciesIdError
from speciesid.extend.recipe import Recipe
from speciesid.extend.registry import registry
from speciesid.inference.engine import check_device
from speciesid.inference.identifier import Identifier
from speciesid.networks.blueprint import Blueprint, architecture_for
from speciesid.networks.network import build_network
from speciesid.progress import is_main_process, say
from speciesid.store.cache import cache_key
from speciesid.store.folder import claiming, has_model, read_model
from speciesid.training.cost import Cost, measure_cost
from speciesid.training.evaluation import Evaluation, evaluate_samples
from speciesid.training.recipes import recipe_dict

_TEST_SHARE = 1 / 3


@dataclass(frozen=True)
class Comparison:
    variant: str
    test: Evaluation
    cost: Cost
    folder: Path | None
    unreadable: dict[str, str]


def compare(
    data: PathLike,
    variants: Mapping[str, Mapping[str, Any]],
    *,
    out: PathLike | None = None,
    task: str | None = None,
    recipe: Recipe | str | Path | None = None,
    taxa: PathLike | None = None,
    device: str = "auto",
) -> Iterator[Comparison]:
    """Train each named set of settings in turn. One already in `out` is only measured again."""
    check_device(device)
    if not isinstance(variants, Mapping):
        raise SpeciesIdError('Give settings by variant name, such as {"short": {"epochs": 5}}.')
    known = registry().tasks.get(task) if task else None
    recipes = {}
    for name, settings in variants.items():
        changes = {k: v for k, v in settings.items() if k != "recipe"}
        recipes[name] = choose_recipe(settings.get("recipe", recipe), known, changes)
        # A variant that cannot be built should fail before the others have trained for hours.
        build_network(Blueprint(architecture_for(recipes[name])), recipes[name])
    with prepare(data, known, taxa) as prepared, tempfile.TemporaryDirectory() as spare:
        prepared = _with_test_split(prepared)
        checked = prepared.survey
        split = list(checked.photos), checked.labels.tolist(), checked.groups.tolist()
        # These fields do not affect training, so a new value is no reason to train again.
        idle = ("aliases", "includes", "kingdom", "phylum", "class_name", "family_common_name")
        names = [{k: v for k, v in asdict(t).items() if k not in idle} for t in prepared.taxa]
        for number, (name, variant) in enumerate(recipes.items(), 1):
            say(f"Variant {number} of {len(recipes)}: {name}")
            key = cache_key(recipe_dict(variant), split, checked.given_valid.tolist(), names)
            folder = Path(out or spare).expanduser() / key[:12]
            test = None
            if not has_model(folder):
                with claiming(folder, overwrite=False) if is_main_process() else nullcontext():
                    now = time.monotonic()
                    test = make_model(prepared, variant, [folder], None, device, False, now).test
            model = read_model(folder)
            yield Comparison(
                name,
                test or evaluate_samples(Identifier(model, device), checked.test),
                measure_cost(model, device),
                folder if out else None,
                {str(path): why for path, why in checked.unreadable.items()},
            )


def _with_test_split(prepared: Prepared) -> Prepared:
    if prepared.survey.test:
        return prepared
    checked = prepared.survey.with_test_share(_TEST_SHARE)
    if not checked.test or not checked.can_hold_out:
        raise DataError("Comparing needs test photos, and none can be held out. Add a test split.")
    say(f"The data has no test split, so {len(checked.test)} photos are held out as one.")
    return replace(prepared, survey=checked)
