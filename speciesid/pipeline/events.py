"""From the records of frames to those of events.

This works on records and not on scores, so that a journal keeps frames, and `convert` gives what
`predict` does.
"""

import hashlib
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from numbers import Real
from pathlib import PureWindowsPath

from speciesid.errors import SpeciesIdError
from speciesid.media.matching import CAMERA_FOLDER
from speciesid.pipeline.visitors import Visitor, frame_of, visitors
from speciesid.progress import log
from speciesid.records import Frame, Prediction

CANDIDATES = 5
"""How many a frame's record needs, for its evidence to be joined."""


def checked_gap(seconds: float | None, combine: bool = False) -> float | None:
    if seconds is not None and not (isinstance(seconds, Real) and 0 <= seconds < math.inf):
        raise SpeciesIdError(f"--events takes a number of seconds, such as 120, not {seconds!r}.")
    if seconds is not None and combine:
        raise SpeciesIdError("Give either --events or --combine.")
    return None if seconds is None else float(seconds)


def candidates_for(top_k: int, gap: float | None) -> int:
    return top_k if gap is None or top_k < 1 else max(top_k, CANDIDATES)


def as_events(records: Iterable[Prediction], gap: float) -> Iterator[Prediction]:
    """In the order of each event's first record. Errors, clips and events stay as they are."""
    records = list(records)
    cameras: dict[object, list[tuple[datetime, int]]] = defaultdict(list)
    groups: dict[object, list[int]] = defaultdict(list)
    for position, p in enumerate(records):
        if p.error or p.event_id or p.photos:
            groups[position].append(position)
        elif time := time_of(p.captured_at):
            cameras[_folder(p.path), p.camera, bool(time.tzinfo)].append((time, position))
        else:
            groups["undated", frame_of(p)].append(position)
    if undated := sum(isinstance(key, tuple) for key in groups):
        log.warning(f"Photos with no capture time, each an event of its own: {undated:,}.")
    for timed in cameras.values():
        last = first = None
        for time, position in sorted(timed):
            if not last or (time - last).total_seconds() > gap:
                first = position
            last = time
            groups[first].append(position)
    for positions in sorted(groups.values(), key=min):
        own = [records[position] for position in positions]
        yield from own if own[0].error or own[0].event_id or own[0].photos else event_records(own)


def time_of(text: str | None) -> datetime | None:
    """None for a date alone."""
    return datetime.fromisoformat(text) if text and "T" in text else None


def _folder(path: str | None) -> tuple[str, ...]:
    """A camera goes on in 101RECNX when 100RECNX is full."""
    parts = PureWindowsPath(path or "").parts[:-1]
    if parts and CAMERA_FOLDER.fullmatch(parts[-1]):
        return *parts[:-1], re.sub(r"^\d+", "", parts[-1])
    return parts


def event_records(records: Sequence[Prediction]) -> list[Prediction]:
    """One for each species in one event's frames, which are in order of time."""
    first, last = records[0], records[-1]
    identity = ascii([first.photo_id or first.path, first.captured_at]).encode()
    times = {p.path or "": p.captured_at for p in records if p.frame_seconds is None}

    def record(visitor: Visitor) -> Prediction:
        seen = {p.path or "" for p in visitor.records}
        # A box that is unlike anything the model knows may be a twig.
        sure = (p for p in visitor.records if p.reason_code != "unfamiliar")
        at_once = max(Counter(map(frame_of, sure)).values(), default=1)
        is_counted = visitor.best.status != "empty" and visitor.best.verdict != "discarded"
        return replace(
            visitor.best,
            event_id=f"e{hashlib.sha256(identity).hexdigest()[:15]}",
            event_start=first.captured_at,
            event_end=last.captured_at,
            individual_count=at_once if is_counted else None,
            frames=tuple(Frame(path, time, path in seen) for path, time in times.items()),
        )

    return list(map(record, visitors(records)))


def once_each(records: Iterable[Prediction]) -> Iterator[Prediction]:
    """A review may give two of an event's records one name. The larger count then stands."""
    for _, together in groupby(records, key=lambda p: p.event_id or object()):
        by_answer: dict[object, list[Prediction]] = defaultdict(list)
        for p in together:
            by_answer[p.status, p.name, p.verdict == "discarded"].append(p)
        for same in by_answer.values():
            best = next((p for p in same if p.verdict), same[0])
            if best.event_id:
                seen = {frame.path for p in same for frame in p.frames if frame.seen}
                is_counted = best.status != "empty" and best.verdict != "discarded"
                best = replace(
                    best,
                    individual_count=max(p.individual_count or 1 for p in same)
                    if is_counted
                    else None,
                    frames=tuple(replace(each, seen=each.path in seen) for each in best.frames),
                )
            yield best


def with_top(records: Iterable[Prediction], count: int) -> Iterator[Prediction]:
    for p in records:
        before = p.before and replace(p.before, candidates=p.before.candidates[:count])
        is_longer = len(p.candidates) > count
        yield replace(p, candidates=p.candidates[:count], before=before) if is_longer else p
