"""Training several variants of a recipe on one split."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from speciesid.data.audit import TrainingSet
from speciesid.data.prepare import prepare
from speciesid.engines import check_device, choose_device, open_engine
from speciesid.errors import DataError, SpeciesIdError
from speciesid.evaluation.metrics import Evaluation, evaluate_samples
from speciesid.files import PathLike
from speciesid.models.blueprint import Blueprint, architecture_for
from speciesid.models.cache import cache_key
from speciesid.models.folder import Model, claiming, has_model, read_model
from speciesid.nn.network import build_network
from speciesid.pipeline import Pipeline
from speciesid.plugin.recipe import Recipe
from speciesid.plugin.registry import registry
from speciesid.progress import is_main_process, log
from speciesid.spreadsheet import TableLike, table_files
from speciesid.training.finetune import choose_recipe, make_model
from speciesid.training.recipes import recipe_dict
from speciesid.training.workspace import Workspace

_TEST_SHARE = 1 / 3


@dataclass(frozen=True)
class Comparison:
    variant: str
    test: Evaluation
    cost: "Cost"
    folder: Path | None
    unreadable: dict[str, str]


def compare(
    data: TableLike,
    variants: Mapping[str, Mapping[str, Any]],
    *,
    out: PathLike | None = None,
    task: str | None = None,
    recipe: Recipe | str | Path | None = None,
    taxa: "TableLike | None" = None,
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
    with tempfile.TemporaryDirectory() as spare:
        checked = _with_test_split(prepare(table_files(data), Path(spare), known, taxa))
        split = list(checked.photos), checked.labels.tolist(), checked.groups.tolist()
        # These fields do not affect training, so a new value is no reason to train again.
        idle = ("aliases", "includes", "kingdom", "phylum", "class_name", "family_common_name")
        names = [{k: v for k, v in asdict(t).items() if k not in idle} for t in checked.taxa]
        for number, (name, variant) in enumerate(recipes.items(), 1):
            log.info(f"Variant {number} of {len(recipes)}: {name}")
            key = cache_key(recipe_dict(variant), split, checked.given_valid.tolist(), names)
            folder = Path(out or spare).expanduser() / key[:12]
            test = None
            if not has_model(folder):
                with claiming(folder, overwrite=False) if is_main_process() else nullcontext():
                    space = Workspace(folder, Path(spare), device, time.monotonic())
                    test = make_model(checked, variant, space, [folder]).test
            model = read_model(folder)
            yield Comparison(
                name,
                test or evaluate_samples(Pipeline(model, device), checked.test),
                measure_cost(model, device),
                folder if out else None,
                {str(path): why for path, why in checked.unreadable.items()},
            )


def _with_test_split(data: TrainingSet) -> TrainingSet:
    if data.test:
        return data
    checked = data.with_test_share(_TEST_SHARE)
    if not checked.test or not checked.can_hold_out:
        raise DataError("Comparing needs test photos, and none can be held out. Add a test split.")
    log.info(f"The data has no test split, so {len(checked.test)} photos are held out as one.")
    return checked


@dataclass(frozen=True)
class Cost:
    parameters: int
    multiply_accumulates: int
    latency_ms: float
    """The median for one image through the network, in the engine that `predict` would use."""


def measure_cost(model: Model, device: str) -> Cost:
    blueprint, head = Blueprint.of(model), model.head
    network = build_network(blueprint)
    pixels = np.zeros((1, blueprint.size, blueprint.size, 3), np.uint8)
    # The counter does not see inside the fused attention kernel.
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        network(torch.from_numpy(pixels))
    engine = open_engine(blueprint, choose_device(device, 1))
    seconds = []
    for _ in range(25):
        start = time.perf_counter()
        engine.embed(pixels, alone=True)
        seconds.append(time.perf_counter() - start)
    return Cost(
        sum(p.numel() for p in network.parameters()) + head.weight.size + head.bias.size,
        counter.get_total_flops() // 2 + head.weight.size,
        1000 * statistics.median(seconds[5:]),
    )
