"""From what a caller gives to the groups of observations that enter the pipeline."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any, cast

import numpy as np
from PIL import Image

from speciesid.errors import DataError, ImageError, SpeciesIdError, did_you_mean, some
from speciesid.media.box import checked_box
from speciesid.media.find import PhotoFinder, is_video
from speciesid.media.formats import detached, is_tensor
from speciesid.media.matching import match_paths
from speciesid.pipeline.aggregate import several_animals
from speciesid.pipeline.detect import by_box
from speciesid.plugin.contracts import Measurement
from speciesid.progress import log
from speciesid.records import Observation
from speciesid.spreadsheet import EMPTY, Table, TableFile, is_dataframe, table_file

Photos = Any
"""A photo, a folder, a DataFrame with a column of paths, or an iterable of photos and folders."""
Group = tuple[Observation, ...]
"""One photo, or the photos of one individual."""

_PATH_HEADINGS = ("path", "file", "filename", "photo", "image", "filepath")
_INDIVIDUAL_HEADINGS = ("individual", "individual id", "animal id", "organism id", "specimen id")
# Three digits after a comma could be thousands.
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d\d?|\d{4,})")


def is_one_photo(photos: Photos) -> bool:
    if is_tensor(photos) or (isinstance(photos, np.ndarray) and photos.dtype.kind in "buif"):
        return bool(photos.ndim != 4)
    kinds = (str, os.PathLike, bytes, bytearray, Image.Image)
    return isinstance(photos, kinds) or hasattr(type(photos), "read") or hasattr(photos, "readline")


def listed(photos: Photos) -> Iterable[Any]:
    if is_dataframe(photos):
        rows = Table(table_file(photos), dict.fromkeys(_PATH_HEADINGS, "path"), ["path"], None)
        if len(paths := [row["path"] for _, row in rows]) < len(photos):
            raise DataError("The DataFrame has rows with no path. Fill them in, or drop them.")
        return paths
    if not is_one_photo(photos):
        return cast(Iterable[Any], photos)
    if hasattr(photos, "ndim"):
        raise SpeciesIdError(
            "An array of photos needs four axes, the first for N. For one, use predict()."
        )
    return [photos]


def observe(photo: Any, box: Sequence[float] | None = None) -> Observation:
    name = photo if isinstance(photo, str | os.PathLike) else getattr(photo, "name", None)
    path = os.fspath(name) if isinstance(name, str | os.PathLike) else None
    try:
        return Observation(
            detached(photo), path, box=None if box is None else checked_box(box, "A box")
        )
    except ImageError as error:
        return Observation(b"", path, error=str(error))


def observe_all(photos: Iterable[Any], videos: bool = False) -> Iterator[Observation]:
    """A folder stands for the photos below it."""
    finder = PhotoFinder(videos)
    for photo in photos:
        is_folder = isinstance(photo, str | os.PathLike) and os.path.isdir(photo)  # noqa: PTH112
        yield from map(observe, finder.find(Path(photo)) if is_folder else [photo])
    finder.report_skipped()


def checked_measurements(
    values: Mapping[str, object], declared: Sequence[Measurement]
) -> dict[str, float]:
    names = [measurement.name for measurement in declared]
    for name in values:
        if name not in names:
            raise DataError(
                f"This model has no measurement {name!r}.{did_you_mean(name, names)} "
                f"It has: {', '.join(names) or 'none'}."
            )
    return {k: _number(v, k) for k, v in values.items() if str(v) not in {"None", *EMPTY}}


def with_sheet(
    observations: Iterable[Observation],
    sheet: TableFile,
    declared: Sequence[Measurement],
    combine: bool,
) -> list[Observation]:
    """Add the measurements and individuals that a table gives by photo."""
    names = [measurement.name for measurement in declared]
    columns = dict.fromkeys(_PATH_HEADINGS, "path") | {name: name for name in names}
    table = Table(sheet, columns | dict.fromkeys(_INDIVIDUAL_HEADINGS, "individual"), ["path"])
    if combine and table.ignored and "individual" not in table.keys:
        raise DataError(
            f"{sheet} has no column `individual`, so all the photos would count as one animal. "
            f"If one of {some(table.ignored)} tells them apart, rename it. If not, delete them."
        )
    rows: dict[str, dict[str, Any]] = {}
    filled: set[str] = set()
    for where, cells in table:
        if "path" not in cells:
            raise DataError(f"{where}: the path is empty. Fill it in or delete the row.")
        values = {name: _number(cells[name], f"{where}: {name}") for name in names if name in cells}
        row = {"measurements": values, "individual": cells.get("individual")}
        if rows.setdefault(cells["path"], row) != row:
            raise DataError(f"{where}: {cells['path']} has an earlier row that disagrees.")
        filled.update(cells)
    if filled <= {"path"}:
        raise DataError(f"{sheet} needs values under {' or '.join([*names, 'individual'])}.")
    if absent := [name for name in names if name not in filled]:
        log.warning(f"{sheet} has no values under {' or '.join(absent)}.")
    observations, in_order = list(observations), list(rows.values())
    matches = match_paths(sheet, list(rows), [each.path for each in observations])
    return [
        each if match is None else replace(each, **in_order[match])
        for each, match in zip(observations, matches, strict=True)
    ]


def by_individual(
    observations: Iterable[Observation], declared: Sequence[Measurement]
) -> list[Group]:
    """With no individuals named, all the photos are of one. Otherwise, one with none is alone."""
    observations = list(observations)
    named = any(each.individual for each in observations)
    groups: dict[object, list[Observation]] = defaultdict(list)
    for position, each in enumerate(observations):
        if (each.individual or not named) and is_video(each.source):
            raise DataError(f"{each.path} is a clip, which cannot be combined with other files.")
        if (each.individual or not named) and sum(o.category == "animal" for o in by_box(each)) > 1:
            raise several_animals(each.path)
        groups[(each.individual or position) if named else None].append(each)
    return [_agreed(group, declared) for group in groups.values()]


def _agreed(group: list[Observation], declared: Sequence[Measurement]) -> Group:
    """With one individual's median values, less those that differ too much to be its own."""
    values, warnings = {}, []
    for measurement in declared:
        name = measurement.name
        taken = [each.measurements[name] for each in group if name in each.measurements]
        if taken and max(taken) - min(taken) > 2 * measurement.tolerance:
            warnings.append(f"{name} runs from {min(taken):g} to {max(taken):g}, and was not used.")
        elif taken:
            values[name] = median(taken)
    return tuple(replace(each, measurements=values, warnings=tuple(warnings)) for each in group)


def _number(value: object, what: str) -> float:
    text = str(value).strip()
    with suppress(ValueError):
        result = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
        if math.isfinite(result):
            return result
    raise DataError(f"{what} must be a number with no unit, such as 38.5, not {text!r}.")
