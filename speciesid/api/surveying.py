"""From many photos to a result file, in a run that can be stopped and taken up again."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from itertools import chain, islice
from pathlib import Path
from typing import Any

from speciesid.api import PathLike
from speciesid.api.loading import load
from speciesid.errors import SpeciesIdError, some, writing
from speciesid.images.find import find_photos
from speciesid.inference.answerer import Answerer
from speciesid.inference.identifier import Identifier, SpeciesList
from speciesid.inference.prediction import Prediction
from speciesid.observations.observation import Case
from speciesid.progress import track
from speciesid.reports.formats import WRITERS, choose_format
from speciesid.reports.layout import Layout, Out
from speciesid.reports.summary import Summary


def survey(
    model: Identifier | PathLike,
    photos: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    format: str | None = None,
    overwrite: bool = False,
    root: PathLike | None = None,
    ray: str | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
    species_list: SpeciesList | None = None,
    measurements: Mapping[str, float] | PathLike | None = None,
    boxes: PathLike | None = None,
    combine: bool = False,
    coordinates: bool = False,
) -> Summary:
    """Name the photos in files, folders and patterns. Without `output`, results go to stdout."""
    given = [photos] if isinstance(photos, str | os.PathLike) else list(photos)
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise SpeciesIdError("A survey needs paths. For photos in memory, use predict_many().")
    target = Path(output).expanduser() if output else None
    format = choose_format(format, target)
    if not (files := find_photos(given)):
        raise SpeciesIdError(f"There are no photos in {some(given)}.")
    # A device or a pipe can be neither resumed nor harmed.
    lasting = target if target and not _is_stream(target) else None
    if lasting:
        files = _each_once(files)
        _check_replaceable(lasting, files, [boxes, species_list, measurements], overwrite)
    identifier = model if isinstance(model, Identifier) else load(model)
    if format == "darwin-core" and not any(taxon.scientific_name for taxon in identifier.taxa):
        raise SpeciesIdError(
            "Darwin Core needs scientific names, and this model has only labels. "
            "Give `speciesid finetune` a taxon table with --taxa."
        )
    top_k = min((1 if format == "table" else 5) if top_k is None else top_k, len(identifier.taxa))
    answerer = identifier.answerer(top_k, threshold, species_list, coordinates)
    cases = list(identifier.cases(files, measurements, boxes, combine))
    is_root_given = bool(root)
    root = root or (given[0] if len(given) == 1 and Path(given[0]).is_dir() else None)
    base = Path(root).expanduser() if root else None
    layout = Layout(
        top_k=top_k,
        to_file=bool(target),
        coordinates=coordinates,
        root=base,
        is_root_given=is_root_given,
    )
    for photo in files if root else ():
        layout.relative(photo)  # Fails now, and not hours in.
    summary = Summary(len(files))

    def answers_to(cases: Sequence[Case]) -> Iterator[list[Prediction]]:
        if ray and cases:
            from speciesid.surveys.cluster import answer_on_cluster

            results = answer_on_cluster(ray, identifier.examiner.setup, answerer, cases)
        else:
            results = identifier.examiner.answer(cases, answerer, len(cases))
        # A model that cannot run fails here, before anything is written.
        results = chain(list(islice(results, 1)), results)
        # Records scrolling by are progress enough, and would tear a bar.
        scrolling = not target and format != "table" and sys.stdout.isatty()
        return results if scrolling or len(cases) < 2 else track(results, len(cases), "Naming")

    with ExitStack() as stack:
        out: Out = sys.stdout
        if ray:  # Ray prints its news of lost workers, which must not get among the results.
            stack.enter_context(redirect_stdout(sys.stderr))
        if lasting:
            from speciesid.surveys.journal import open_journal
            from speciesid.surveys.resume import Resumption

            settings = _settings(identifier, answerer, format, combine)
            earlier = Resumption(
                stack.enter_context(open_journal(lasting, settings)), cases, overwrite
            )
            if (has_contents := _has_contents(lasting)) and not overwrite:
                earlier.check(lasting)
            earlier.report()
            answers = earlier.merged(answers_to(earlier.to_do()))
            out = stack.enter_context(earlier.writing(lasting, has_contents))
        else:
            answers = answers_to(cases)
            if target:
                stack.enter_context(writing(target))
                file = target.open("w", encoding="utf-8", errors="backslashreplace", newline="")
                out = stack.enter_context(file)
        WRITERS[format](summary.counting(chain.from_iterable(answers)), out, layout)
    return summary


def _is_stream(path: Path) -> bool:
    # /dev/stdout passes for a file when the shell has redirected it to one.
    return str(path).startswith(("/dev/std", "/dev/fd/")) or (path.exists() and not path.is_file())


def _each_once(files: list[str]) -> list[str]:
    first: dict[str, str] = {}
    for file in files:
        first.setdefault(os.path.abspath(file), file)  # noqa: PTH100
    return list(first.values())


def _has_contents(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def _check_replaceable(output: Path, photos: list[str], others: list[Any], overwrite: bool) -> None:
    """What can be told without the model, so that a mistake fails at once and leaves no journal."""
    from speciesid.surveys.journal import journal_path

    if not _has_contents(output):
        return
    inputs = (path for path in (*photos, *others) if isinstance(path, str | os.PathLike))
    if any(os.path.exists(path) and output.samefile(path) for path in inputs):  # noqa: PTH110
        raise SpeciesIdError(f"{output} is an input. Write the results somewhere else.")
    if not any(map(os.path.exists, photos)):
        raise SpeciesIdError(f"There is no {some(photos)}, so {output} was left as it is.")
    if not overwrite and not journal_path(output).exists():
        raise SpeciesIdError(f"{output} exists. Pass --overwrite to replace it.")


def _settings(
    identifier: Identifier, answerer: Answerer, format: str, combine: bool
) -> dict[str, Any]:
    """All that shapes the answers besides the photos, named as messages name it."""
    setup = identifier.examiner.setup
    return {
        "model": setup.model.digest,
        "--format": format,
        "--top-k": answerer.top_k,
        "--threshold": answerer.thresholds.confidence,
        "--quality": "best" if setup.best else "standard",
        "--crop": setup.crop,
        "--species-list": None
        if answerer.listed is None
        else [*answerer.listed.nonzero()[0].tolist(), answerer.beyond],
        "--combine": combine,
        "--coordinates": answerer.coordinates,
    }
