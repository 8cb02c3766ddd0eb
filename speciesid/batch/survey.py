"""From many photos to a result file, in a run that can be stopped and taken up again."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from speciesid.batch.key import Key
from speciesid.batch.settings import run_settings
from speciesid.errors import NoArchive, SpeciesIdError, some, writing
from speciesid.files import PathLike, has_contents, local_path
from speciesid.formats import choose_format, format_options, write_results
from speciesid.formats.table import format_table
from speciesid.identifier import Identifier, load
from speciesid.media.find import find_photos, is_video
from speciesid.models.tasks import untrained_task
from speciesid.pipeline import VIDEO_RATE, Options
from speciesid.pipeline.detect import chosen_detector
from speciesid.pipeline.events import as_events, candidates_for, checked_gap, with_top
from speciesid.pipeline.inputs import Group, listed, observe
from speciesid.pipeline.ranges import Location
from speciesid.pipeline.read import read
from speciesid.plugin.contracts import Layout
from speciesid.progress import log, track
from speciesid.records import Prediction
from speciesid.spreadsheet import TableLike
from speciesid.taxonomy.checklist import SpeciesList


def survey(
    model: Identifier | PathLike,
    photos: "TableLike | Iterable[PathLike]",
    output: PathLike | None = None,
    *,
    format: str | None = None,
    overwrite: bool = False,
    root: PathLike | None = None,
    ray: str | None = None,
    top_k: int | None = None,
    threshold: float | None = None,
    species_list: "SpeciesList | None" = None,
    measurements: "Mapping[str, float] | TableLike | None" = None,
    priors: Mapping[str, Any] | None = None,
    boxes: PathLike | None = None,
    detect: bool = False,
    detector: str | None = None,
    combine: bool = False,
    events: float | None = None,
    video_rate: float = VIDEO_RATE,
    link: bool = False,
    deployments: "TableLike | None" = None,
    project: PathLike | None = None,
    location: Location = None,
    language: str | None = None,
    coordinates: bool = False,
    **settings: Any,
) -> "Summary":
    """Name the photos in files, folders and patterns. Without `output`, results go to stdout.

    `settings` are those of `load`, for a model that is not loaded yet.
    """
    given = list(listed(photos))
    if not given or not all(isinstance(path, str | os.PathLike) for path in given):
        raise SpeciesIdError("A survey needs paths. For photos in memory, use predict_many().")
    target = local_path(output) if output else None
    chosen = choose_format(format, target)
    gap, detector = checked_gap(events, combine), chosen_detector(detect, detector)
    more = format_options(chosen, link, deployments, project)
    if not (files := find_photos(given, videos=True)):
        raise SpeciesIdError(f"There are no photos in {some(given)}.")
    # A device or a pipe can be neither resumed nor harmed.
    journaled = target if target and not _is_stream(target) and not chosen.is_in_place else None
    if journaled:
        files = _each_once(files)
        others = [
            deployments,
            project,
            boxes,
            species_list,
            measurements,
            (detector or "").partition("=")[2],
        ]
        _check_replaceable(journaled, files, [*others, *(priors or {}).values()], overwrite)
    pipeline = (identifier := _opened(model, files, measurements is not None, settings)).pipeline
    if chosen.check:
        chosen.check(identifier.taxa)
    top_k = min(chosen.top_k if top_k is None else top_k, len(identifier.taxa))
    kept = candidates_for(top_k, gap)
    options = Options.of(kept, threshold, coordinates, priors, location, language, video_rate)
    planned, options = identifier.plan(
        map(observe, files), options, species_list, measurements, boxes, detector, combine
    )
    groups = list(planned)
    base = root or (given[0] if len(given) == 1 and Path(given[0]).is_dir() else None)
    layout = Layout(
        top_k=top_k,
        to_file=bool(target),
        coordinates=coordinates,
        root=local_path(base) if base else None,
        is_root_given=bool(root),
        **more,
    )
    for photo in files if base else ():
        layout.relative(photo)  # Fails now, and not hours in.
    summary = Summary(len(files))

    def answers_to(groups: Sequence[Group]) -> Iterator[list[Prediction]]:
        results = pipeline.run(groups, options, len(groups))
        if ray and groups and not isinstance(pipeline, Key):
            from speciesid.batch.ray import answer_on_cluster

            results = answer_on_cluster(ray, pipeline, groups, options)
        # A model that cannot run fails here, before anything is written.
        results = chain(list(islice(results, 1)), results)
        # Records scrolling by are progress enough, and would tear a bar.
        scrolling = (
            not target
            and chosen.kind == "text"
            and chosen.name != "table"
            and gap is None
            and sys.stdout.isatty()
        )
        return results if scrolling or len(groups) < 2 else track(results, len(groups), "Naming")

    with ExitStack() as stack:
        out: IO[Any] | Path | None = target if chosen.is_in_place else sys.stdout
        between: Callable[[], None] | None = None
        # Ray's news of lost workers, or a plugin's prints, must not get among the results.
        if ray or (not target and (priors or detector)):
            stack.enter_context(redirect_stdout(sys.stderr))
        if journaled:
            from speciesid.batch.journal import open_journal
            from speciesid.batch.resume import Resumption

            of_run = run_settings(pipeline, options, chosen.name, combine, gap)
            journal = stack.enter_context(open_journal(journaled, of_run))
            resumption = Resumption(journal, groups, overwrite, may_move=not (priors or detector))
            if has_contents(journaled) and not overwrite:
                resumption.check(journaled)
            resumption.report()
            answers = resumption.merged(answers_to(resumption.to_do()))
            draft = stack.enter_context(resumption.writing(journaled, chosen.kind))
            out, between = draft.out, draft.between_records
        else:
            answers = answers_to(groups)
            if target and not chosen.is_in_place:
                stack.enter_context(writing(target))
                out = stack.enter_context(target.open("wb"))
        records: Iterable[Prediction] = chain.from_iterable(answers)
        if gap is not None:
            records = with_top(as_events(_saving(records, between), gap), top_k)
        write_results(chosen, summary.counting(records), out, layout, between)
    return summary


def _saving(records: Iterable[Prediction], save: Callable[[], None] | None) -> Iterator[Prediction]:
    """No event is written before the last frame is named, but the journal must not wait."""
    for record in records:
        yield record
        if save:
            save()


def _opened(
    model: Identifier | PathLike, files: list[str], is_measured: bool, settings: dict[str, Any]
) -> Identifier:
    if isinstance(model, Identifier):
        if settings:
            raise SpeciesIdError(f"{some(settings)} cannot be given with a model that is loaded.")
        return model
    if task := untrained_task(model):  # That takes minutes, which a mistyped path should not cost.
        photos = read(map(observe, files), size=1, with_metadata=False)
        if (
            (first := next(photos)).error
            and all(each.error for each in photos)
            and not any(map(is_video, files))
        ):
            raise SpeciesIdError(f"Cannot read {first.path}: {first.error}.")
    try:
        return load(model, **settings)
    except NoArchive as error:
        if not (task and task.taxa and is_measured):
            raise
        log.warning(f"{error}\nUntil then, the answers are from the measurements alone.")
        return Identifier(Key(task))


def _is_stream(path: Path) -> bool:
    # /dev/stdout passes for a file when the shell has redirected it to one.
    is_special = path.exists() and not path.is_file() and not path.is_dir()
    return is_special or str(path).startswith(("/dev/std", "/dev/fd/"))


def _each_once(files: list[str]) -> list[str]:
    first: dict[str, str] = {}
    for file in files:
        first.setdefault(os.path.abspath(file), file)  # noqa: PTH100
    return list(first.values())


def _check_replaceable(output: Path, photos: list[str], others: list[Any], overwrite: bool) -> None:
    """What can be told without the model, so that a mistake fails at once and leaves no journal."""
    from speciesid.batch.journal import journal_path

    if not has_contents(output):
        return
    inputs = (path for path in (*photos, *others) if isinstance(path, str | os.PathLike))
    if any(os.path.exists(path) and output.samefile(path) for path in inputs):  # noqa: PTH110
        raise SpeciesIdError(f"{output} is an input. Write the results somewhere else.")
    if not any(map(os.path.exists, photos)):
        raise SpeciesIdError(f"There is no {some(photos)}, so {output} was left as it is.")
    if not overwrite and not journal_path(output).exists():
        raise SpeciesIdError(f"{output} exists. Pass --overwrite to replace it.")


@dataclass
class Summary:
    files: int
    counts: Counter[str] = field(default_factory=Counter)
    """Records by name."""
    unknown: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)
    """Paths, with the reason for each."""
    not_wildlife: Counter[str] = field(default_factory=Counter)
    """Records by the statuses empty, person and vehicle."""
    common_names: dict[str, str] = field(default_factory=dict)

    def counting(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        for p in predictions:
            if p.error:
                self.unreadable[p.path or ""] = p.error
            elif p.status not in ("identified", "unknown"):
                self.not_wildlife[p.status] += 1
            elif p.name:
                self.counts[p.name] += 1
                if p.common_name and p.common_name != p.name:
                    self.common_names[p.name] = p.common_name
            else:
                self.unknown += 1
            yield p

    def __str__(self) -> str:
        rows = [
            [f"{n:,}", name, self.common_names.get(name, "")]
            for name, n in self.counts.most_common()
        ]
        table = format_table(["Records", "Name", "Common name"], rows) if rows else ""
        others = "".join(f"{n:,} {status}, " for status, n in sorted(self.not_wildlife.items()))
        return (
            f"{table}{self.files:,} files. Records: {self.counts.total():,} named, "
            f"{self.unknown:,} unknown, {others}{len(self.unreadable):,} unreadable."
        )
