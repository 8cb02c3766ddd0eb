"""Which of a journal's answers still hold, and whether its result file may be replaced."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from os.path import abspath
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from speciesid.batch.journal import Journal, Keys, digest
from speciesid.batch.result_file import Draft, GrowingDraft, is_as_noted
from speciesid.errors import ImageError, SpeciesIdError, some
from speciesid.files import has_contents
from speciesid.media.decode import metadata_of
from speciesid.media.metadata import fingerprint
from speciesid.models.tasks import task_with
from speciesid.pipeline.detect import by_box
from speciesid.pipeline.inputs import Group
from speciesid.progress import log
from speciesid.records import Observation, Prediction

_HASHED = ("model", "--species-list", "--location", "--prior", "--detector")


class _Stray(NamedTuple):
    """An answer whose photos are not at its paths with the same size and time."""

    row: int
    keys: Keys
    paths: tuple[str, ...]
    photo_ids: frozenset[str]
    is_plain: bool
    """Its records show no box and no measurement."""


class Resumption:
    def __init__(
        self, journal: Journal, groups: Sequence[Group], overwrite: bool, may_move: bool
    ) -> None:
        """Unless photos `may_move`, a plugin may have read their paths, so they are named again."""
        self._journal, self._groups, self._overwrite = journal, groups, overwrite
        self._keys = list(map(_keys_of, groups))
        self._rows = [0] * len(groups)
        """For each group, the journal's row, or 0 if it has to be answered."""
        self._moved: set[int] = set()
        self._earlier: dict[int, int] = {}
        """For groups that changed, the row of the answer that they had."""
        self._retagged = 0
        """Of those, the ones whose pictures and boxes are as they were."""
        strays = self._match_by_contents(self._match_by_stamp(), may_move)
        self._reused = sum(map(bool, self._rows))
        self._gone = self._match_changed(strays)
        self._still_to_write = self._reused + len(self._earlier) + len(self._gone)
        # Format 1 kept no people, vehicles or faint boxes, so such photos are answered again.
        for position, row in enumerate(self._rows):
            if row in self._from_format_1 and groups[position][0].detector:
                self._earlier[position], self._rows[position] = row, 0
        self._changed = self._still_to_write - self._reused - len(self._gone)

    def _match_by_stamp(self) -> dict[int, Keys]:
        """Gives the rows that are left."""
        left = dict(self._journal.keys())
        self._from_format_1 = {row for row, keys in left.items() if not keys.given}
        rows = {keys: row for row, keys in left.items()}
        for position, keys in enumerate(self._keys if rows else ()):
            if keys and (row := rows.get(keys) or rows.get(keys._replace(given=None))):
                self._rows[position] = row
                left.pop(row, None)
        return left

    def _match_by_contents(self, left: dict[int, Keys], may_move: bool) -> list[_Stray]:
        """Finds photos that were moved, copied or renamed. Gives the answers that are left."""
        strays: dict[object, list[_Stray]] = defaultdict(list)
        for row, keys in left.items():
            records = self._journal.read(row)
            ids = frozenset(filter(None, (i for p in records for i in p.photo_ids or [p.photo_id])))
            is_plain = not any(p.box_confidence or p.status == "empty" for p in records)
            stray = _Stray(row, keys, _paths_in(records), ids, is_plain)
            strays[records[0].fingerprint or keys.stamp].append(stray)
        for position, (group, own) in enumerate(zip(self._groups, self._keys, strict=True)):
            if not left or not may_move or not own or self._rows[position]:
                continue
            with suppress(OSError, ImageError):
                paths = _paths(group)
                for each in (strays.get(key, []) for key in (*map(fingerprint, paths), own.stamp)):
                    fitting = [stray for stray in each if _is_about(stray, group, own)]
                    if best := max(
                        fitting, key=lambda s: _shared_end(s.paths, paths), default=None
                    ):
                        each.remove(best)
                        self._rows[position] = best.row
                        self._moved.add(position)
                        break
        return sorted(stray for each in strays.values() for stray in each)

    def _match_changed(self, strays: list[_Stray]) -> list[_Stray]:
        """Finds photos with other contents, metadata or boxes. Gives the answers that are left."""
        by_paths = {
            _paths(group): position for position, group in enumerate(self._groups) if strays
        }
        by_picture: dict[frozenset[str], list[int]] = defaultdict(list)
        pictures, gone = {}, []
        for position in by_paths.values():
            if not self._rows[position]:
                pictures[position] = _photo_ids(self._groups[position])
                by_picture[pictures[position]].append(position)
        for stray in sorted(strays, key=lambda stray: stray.paths not in by_paths):
            renamed = (
                p for p in by_picture[stray.photo_ids] if stray.photo_ids and p not in self._earlier
            )
            if (found := by_paths.get(stray.paths)) is None and (
                found := next(renamed, None)
            ) is None:
                gone.append(stray)
            elif not self._rows[found]:
                self._earlier[found], keys = stray.row, self._keys[found]
                same = (
                    keys and keys.given == stray.keys.given and pictures[found] == stray.photo_ids
                )
                self._retagged += bool(same)
        return gone

    def check(self, output: Path) -> None:
        """Raise if writing `output` again could lose what someone wants."""
        gone, changed, journal = len(self._gone), self._changed - self._retagged, self._journal
        if not is_as_noted(output, journal):
            why = "is not as speciesid left it, and may hold your edits"
        elif journal.differences:
            options = (
                name if name in _HASHED or value is None else f"{name} ({value})"
                for name, value in journal.differences.items()
            )
            why = f"was made with another {some(options)}"
            if task := task_with(journal.differences.get("model") or ""):
                why += f". To go on with it, use --task {task}"
        elif gone + changed > self._reused + self._retagged or (gone and journal.finished):
            paths = [
                *(s.paths for s in self._gone),
                *(_paths(self._groups[p]) for p in self._earlier),
            ]
            why = f"has results for {gone + changed:,} photos that have changed or gone"
            why += f", such as {paths[0][0]}"
        else:
            return
        raise SpeciesIdError(
            f"{output} {why}. Choose another file, or pass --overwrite to replace it."
        )

    def report(self) -> None:
        if self._reused:
            gone = "gone" if self._overwrite else "gone but kept"
            counts = {"already done": self._reused, "changed": self._changed, gone: len(self._gone)}
            log.info(f"Resuming: {', '.join(f'{n:,} {what}' for what, n in counts.items() if n)}.")

    def to_do(self) -> list[Group]:
        return [group for group, row in zip(self._groups, self._rows, strict=True) if not row]

    def merged(self, fresh: Iterator[list[Prediction]]) -> Iterator[list[Prediction]]:
        """Every group's answers in order. Errors are not kept, so the next run tries them again."""
        for stray in () if self._overwrite else self._gone:
            yield self._journal.read(stray.row)
        self._still_to_write -= len(self._gone)
        for position, (group, keys) in enumerate(zip(self._groups, self._keys, strict=True)):
            row, earlier = self._rows[position], self._earlier.get(position)
            answers = self._journal.read(row) if row else next(fresh)
            if keys and position in self._moved:
                self._journal.add(keys, answers := _relocated(answers, _paths(group)), row)
            elif error := next((each.error for each in answers if each.error), None):
                if earlier and not self._overwrite:
                    log.warning(
                        f"Kept the earlier answer for {answers[0].path}, now unreadable: {error}."
                    )
                    answers, self._rows[position] = self._journal.read(earlier), earlier
            elif keys and not row:
                self._rows[position] = self._journal.add(keys, answers)
            self._still_to_write -= bool(row or earlier)
            yield answers

    @contextmanager
    def writing(self, output: Path, kind: str) -> Iterator[Draft]:
        """A finished file stays until a complete one replaces it, and an unfinished one until all
        its rows are written again."""
        journal, is_there = self._journal, has_contents(output)
        stays = is_there and (
            journal.finished or journal.differences or not is_as_noted(output, journal)
        )

        def may_replace() -> bool:
            return not is_there or not (stays or self._still_to_write)

        draft = (
            GrowingDraft(output, journal, may_replace)
            if kind == "text"
            else Draft(output, journal, kind == "folder")
        )
        with closing(draft):
            yield draft
            draft.complete()
        journal.finish([*self._rows, *(stray.row for stray in self._gone if not self._overwrite)])


def _paths(group: Group) -> tuple[str, ...]:
    return tuple(sorted({photo.path or "" for photo in group}))


def _paths_in(records: list[Prediction]) -> tuple[str, ...]:
    return tuple(sorted({path or "" for p in records for path in p.photos or [p.path]}))


def _keys_of(group: Group) -> Keys | None:
    by_photo: dict[str, list[Observation]] = defaultdict(list)
    for photo in group:
        by_photo[photo.path or ""] += by_box(photo)
    try:
        files = [(s.st_size, s.st_mtime_ns) for s in map(os.stat, by_photo)]
    except (OSError, ValueError):
        return None
    animals: list[object] = []
    for each in by_photo.values():
        values = sorted(each[0].measurements.items())
        found = [
            (*(s.box or ()), s.box_confidence, False, *values)
            for s in each
            if s.category == "animal"
        ]
        animals += found or [(None, True, *values)]
    detected = [(e.detector, e.detector_threshold, e.detections) for e in group if e.detector]
    paths = [(path, abspath(path)) for path in by_photo]  # noqa: PTH100
    return Keys(digest(paths), digest([files, animals]), digest([animals, detected]))


def _is_about(stray: _Stray, group: Group, keys: Keys) -> bool:
    """Whether an answer that shares a fingerprint or a stamp with `group` is its answer."""
    if len(stray.paths) != len(_paths(group)) or stray.keys.given not in (
        None,
        keys.given,
    ):
        return False
    if stray.keys.stamp == keys.stamp:
        return True
    if stray.keys.given:  # A copy has a new time, but so has a file that was edited in the middle.
        return stray.photo_ids == _photo_ids(group)
    return stray.is_plain and not any(photo.detector or photo.measurements for photo in group)


def _photo_ids(group: Group) -> frozenset[str]:
    return frozenset(each.photo_id or "" for each in map(metadata_of, _paths(group)) if each)


def _shared_end(one: Sequence[str], other: Sequence[str]) -> int:
    ends = [PureWindowsPath(paths[0]).parts[::-1] for paths in (one, other)]
    return len(os.path.commonprefix(ends))  # noqa: RUF071


def _relocated(records: list[Prediction], paths: Sequence[str]) -> list[Prediction]:
    new = dict(zip(_paths_in(records), paths, strict=True))
    return [
        replace(p, path=new[p.path or ""], photos=tuple(new[each or ""] for each in p.photos))
        for p in records
    ]
