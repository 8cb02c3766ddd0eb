"""Records as JSON, one to a line, and the checks on any record that is read back."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, TextIO

import msgspec

from speciesid.errors import DataError
from speciesid.media.box import checked_box
from speciesid.plugin.contracts import Layout
from speciesid.records import Prediction

_LIMITS = {"latitude": 90, "longitude": 180, "confidence": 1, "box_confidence": 1}
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d(T|$)")


def write_jsonl(predictions: Iterable[Prediction], out: TextIO, layout: Layout) -> None:
    for prediction in predictions:
        out.write(json.dumps(prediction.to_dict()) + "\n")


def read_jsonl(path: Path) -> Iterator[Prediction]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield checked_record(line, f"{path}, line {number}")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text.") from error


def checked_record(given: str | dict[str, Any], where: str) -> Prediction:
    try:
        record = json.loads(given) if isinstance(given, str) else given
        # A spreadsheet that expects decimal commas turns 47.123456 into 47123456.
        for name, limit in _LIMITS.items() if isinstance(record, dict) else ():
            if isinstance(value := record.get(name), int | float) and not abs(value) <= limit:
                raise DataError(
                    f"{where}: {name} cannot be {value:.12g}. Did a spreadsheet drop its point?"
                )
        if isinstance(record, dict) and isinstance(record.get("detections"), str):
            record["detections"] = json.loads(record["detections"])
        p = Prediction.from_dict(record)
    except (ValueError, msgspec.MsgspecError) as error:
        raise DataError(
            f"{where} is not a record from `speciesid predict` in JSONL or CSV ({error}). "
            "No other format can be read back."
        ) from error
    if (p.latitude is None) != (p.longitude is None):
        raise DataError(f"{where} has only one of latitude and longitude.")
    times = {name: getattr(p, name) for name in ("captured_at", "event_start", "event_end")}
    for name, time in (*times.items(), *(("frames", each.captured_at) for each in p.frames)):
        try:
            if time and not (_ISO_TIME.match(time) and datetime.fromisoformat(time)):
                raise ValueError(time)
        except ValueError as error:
            raise DataError(
                f"{where}: {name} must be like 2026-05-17T06:30:09, not {time!r}."
            ) from error
    if p.box:
        checked_box(p.box, f"{where}: the box")
    return p
