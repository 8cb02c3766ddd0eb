"""A clip enters the pipeline as frames, and leaves it as one event."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta

from speciesid.errors import ImageError
from speciesid.media.find import is_video
from speciesid.pipeline.events import event_records
from speciesid.records import Observation, Prediction


def with_frames(observations: Iterable[Observation], rate: float) -> Iterator[Observation]:
    """A frame is decoded only when the next stage asks for one."""
    for each in observations:
        if each.error or not each.path or not is_video(each.source):
            yield each
            continue
        from speciesid.media.video import clip_metadata, stills

        try:
            start = clip_metadata(each.path)
            # A detector's file does not say in which frame a box is.
            bare = replace(each, detections=None, detector=None, detector_threshold=None)
            for seconds, image in stills(each.path, rate):
                metadata = start._replace(time=_later(start.time, seconds))
                yield replace(bare, source=image, seconds=seconds, metadata=metadata)
        except ImageError as error:
            yield replace(each, error=str(error))


def as_event(records: list[Prediction]) -> list[Prediction]:
    """Those of a photo stay as they are."""
    if records[0].frame_seconds is None:
        return records
    if failed := [replace(p, frame_seconds=None) for p in records if p.error]:
        return failed[:1]
    return event_records(records)


def _later(time: str | None, seconds: float) -> str | None:
    if not time or "T" not in time:
        return time
    return (datetime.fromisoformat(time) + timedelta(seconds=int(seconds))).isoformat()
