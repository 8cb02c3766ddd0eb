"""The same answers from a Ray cluster, through Ray Data."""

import hashlib
import logging
import os
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from speciesid.engines import find_gpu
from speciesid.errors import SpeciesIdError, describe
from speciesid.files import atomic_file
from speciesid.models.cache import cache_folder
from speciesid.models.folder import read_network_file
from speciesid.pipeline import Options, Pipeline
from speciesid.pipeline.inputs import Group
from speciesid.progress import log
from speciesid.records import Prediction

_LEAST_GROUPS_A_BATCH = 32
_MOST_ATTEMPTS, _MOST_FATAL_IN_A_ROW = 2, 3


class _Attempts:
    """Outlives the workers, so that the next one knows what the last ones died on."""

    def __init__(self) -> None:
        self._counts: Counter[object] = Counter()

    def begin(self, work: object) -> int:
        self._counts[work] += 1
        return self._counts[work]

    def end(self, work: object) -> None:
        del self._counts[work]


class _Worker:
    def __init__(self, job: Any, folder: str, device: str) -> None:
        import ray

        (model, asked, best, crop), self._options, network, self._attempts = ray.get(job)
        with suppress(OSError):  # Without this folder, relative paths fail one by one.
            os.chdir(folder)
        if network:
            path = cache_folder("networks") / f"{hashlib.sha256(network).hexdigest()}.safetensors"
            with atomic_file(path) as file:
                file.write(network)
            model = replace(model, network_file=path)
        if device == "cuda" and asked == "auto":
            device = find_gpu() or "cpu"
        self._pipeline = Pipeline(model, device, best, crop)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        groups = pickle.loads(row["groups"])
        answers = self._try(row["number"], groups) or self._one_by_one(row["number"], groups)
        return {"number": row["number"], "answers": pickle.dumps(answers)}

    def _try(self, work: object, groups: Sequence[Group]) -> list[list[Prediction]]:
        """Nothing, if these groups have killed enough workers."""
        import ray

        if ray.get(self._attempts.begin.remote(work)) > _MOST_ATTEMPTS:
            return []
        answers = self._run(groups)
        ray.get(self._attempts.end.remote(work))
        return answers

    def _run(self, groups: Sequence[Group]) -> list[list[Prediction]]:
        return list(self._pipeline.run(groups, self._options, len(groups)))

    def _one_by_one(self, batch: int, groups: Sequence[Group]) -> list[list[Prediction]]:
        answers, fatal, why = [], 0, "it kills the Ray worker that reads it"
        for position, group in enumerate(groups):
            found = self._try((batch, position), [group])
            if (fatal := 0 if found else fatal + 1) == _MOST_FATAL_IN_A_ROW:
                raise SpeciesIdError("the workers die on every photo. Have they enough memory?")
            answers += found or self._run([tuple(replace(each, error=why) for each in group)])
        return answers


def answer_on_cluster(
    address: str, pipeline: Pipeline, groups: Sequence[Group], options: Options
) -> Iterator[list[Prediction]]:
    """Ray restarts a worker that dies, and gives its batch to another, without limit."""
    try:
        import ray.data
    except ImportError as error:
        raise SpeciesIdError("A cluster needs the 'ray' extra: pip install 'ray[data]'") from error
    if address in ("", "local"):
        raise SpeciesIdError("Give the address of a running Ray cluster, or auto.")
    try:
        ray.init(
            address, ignore_reinit_error=True, logging_level=logging.ERROR, log_to_driver=False
        )
    except (ConnectionError, ValueError) as error:
        raise SpeciesIdError(f"Cannot reach a Ray cluster at {address}: {error}") from error
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    logging.getLogger("ray.data").setLevel(logging.ERROR)

    workers, needs, device = _placement(ray.nodes(), pipeline.device)
    log.info(f"Running on {workers} Ray workers.")
    size = max(_LEAST_GROUPS_A_BATCH, 8 * int(needs["num_cpus"]))
    batches = [
        {"number": number, "groups": pickle.dumps(groups[start : start + size])}
        for number, start in enumerate(range(0, len(groups), size))
    ]
    file = pipeline.model.network_file
    network = file and read_network_file(file, pipeline.model.config.weights_sha256)
    attempts = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_Attempts).remote()
    setup = pipeline.model, pipeline.device, pipeline.best, pipeline.crop
    job = ray.put((setup, options, network, attempts))
    results = ray.data.from_items(batches, override_num_blocks=len(batches)).map(
        _Worker,
        fn_constructor_args=(job, str(Path.cwd()), device),
        # A range, so that the run goes on with fewer workers if a machine is lost.
        compute=ray.data.ActorPoolStrategy(min_size=1, initial_size=workers, max_size=workers),
        **needs,
    )
    try:
        blocks = results.iter_batches(batch_size=None, batch_format="pyarrow")
        for number, row in enumerate(row for block in blocks for row in block.to_pylist()):
            if row["number"] != number:
                raise SpeciesIdError("Ray returned batches out of order. Run the command again.")
            yield from pickle.loads(row["answers"])
    except ray.exceptions.RayError as error:
        cause = str(error).strip().rpartition("\n")[2] or describe(error)
        raise SpeciesIdError(f"A Ray worker failed: {cause}") from error


def _placement(nodes: list[dict[str, Any]], device: str) -> tuple[int, dict[str, float], str]:
    """A worker for each GPU, or else for each machine, since one worker fills all its cores."""
    machines = [
        node["Resources"] for node in nodes if node["Alive"] and node["Resources"].get("CPU")
    ]
    if not machines:
        raise SpeciesIdError("The Ray cluster has no machine with CPUs to offer.")
    gpus = int(sum(machine.get("GPU", 0) for machine in machines))
    if gpus and (device == "auto" or device.startswith("cuda")):
        return gpus, {"num_gpus": 1, "num_cpus": 1}, "cuda"
    return len(machines), {"num_cpus": min(machine["CPU"] for machine in machines)}, device
