"""Labelled photos from a table, under the headings that people and programs give it."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import cast, get_args

from speciesid.data.sample import Sample, box_from_pixels, split_named
from speciesid.errors import DataError, some
from speciesid.files import URL_REFUSAL, is_url
from speciesid.media.box import checked_box
from speciesid.media.decode import metadata_of
from speciesid.media.find import is_video
from speciesid.media.matching import endings
from speciesid.progress import log
from speciesid.records import Prediction, animal_ids
from speciesid.spreadsheet import Table, TableFile, plain_heading, read_cells
from speciesid.taxonomy.names import is_no_name
from speciesid.taxonomy.taxon import NOT_SCIENTIFIC, Rank, Taxon

# For each column, the first of its headings that the table has.
_HEADINGS = {
    "path": "path filepath imagepath relativepath file filename image photo",
    "label": "label species scientificname taxon category classname class commonname",
    "split": "split subset",
    "group": "group",
    "camera": "camera cameraid deployment deploymentid site station location",
    "time": "capturedat datetime timestamp date",
    "verdict": "verdict",
    "name": "name scientificname",
    "common_name": "commonname",
    "rank": "rank",
    "id": "id",
    "photo_id": "photoid",
}
# Of a box: by its size, by its corners, or in one cell.
_SIZED = [
    f"{start}x {start}y {start}{width} {start}{height}"
    for start in ("box", "bbox", "")
    for width, height in (("width", "height"), ("w", "h"))
]
_CORNERS = ["xmin ymin xmax ymax", "x1 y1 x2 y2", "left top right bottom"]
_BOXES = [*_SIZED[:4], *_CORNERS, *_SIZED[4:], "bbox", "box"]
# In shares of the photo, no value is higher.
_MOST_SHARE = 1.05


def verdict_ids(table: TableFile) -> set[str]:
    """The animals that a review's table is about."""
    columns, _ = _columns(table)
    is_review = {"verdict", "id"} <= set(columns.values())
    return (
        {row.get("id", "") for _, row in Table(table, columns, ["id"], None)}
        if is_review
        else set()
    )


def read_table(
    table: TableFile, may_be_empty: bool, overruled: Collection[str] = ()
) -> list[Sample]:
    columns, layout = _columns(table)
    samples, boxes, unfit, replaced = list[Sample](), {}, 0, []
    for where, row in Table(table, columns, ["path", "label"], expected=("reviewed_at",)):
        if "verdict" in row and row.get("id") in overruled:
            continue
        if (verdict := row.get("verdict", "confirmed").casefold()) == "discarded":
            continue
        if verdict not in ("confirmed", "corrected"):
            raise DataError(
                f"{where}: the verdict {row['verdict']!r} is not confirmed, corrected or discarded."
            )
        is_nameless = is_no_name(row.get("label", "" if "name" in row else "label"))
        if "verdict" in row and (is_nameless or is_video(row.get("path"))):
            unfit += 1
            continue
        if "verdict" in row and "id" in row and "path" in row:
            if not (path := _reviewed_photo(table, row)):
                replaced.append(row["path"])
                continue
            row["path"] = path
        if cells := [row[heading] for heading in layout.split() if heading in row]:
            boxes[len(samples)] = where, _box_values(cells, layout, where)
        samples.append(_sample(table, row, where))
    if unfit:
        log.info(
            f"Left out verdicts on a clip, or that name no class, such as a family: {unfit:,}."
        )
    if replaced:
        log.warning(f"Left out, as no longer the photos that were reviewed: {some(replaced)}.")
    in_pixels = any(max(values) > _MOST_SHARE for _, values in boxes.values())
    for position, (where, values) in boxes.items():
        sample = samples[position]
        if in_pixels:
            samples[position] = replace(sample, box=box_from_pixels(values, sample.path, where))
        else:
            samples[position] = replace(sample, box=checked_box(values, f"{where}: the box"))
    if not samples and not may_be_empty:
        raise DataError(f"{table} has no labelled photos: it has no rows, or all are discarded.")
    if not samples:
        log.warning(f"Left out {table}: it has no rows, or all are discarded.")
    return samples


def _reviewed_photo(table: TableFile, row: dict[str, str]) -> str | None:
    """Where it lies now, if its project has moved. None if another photo has taken its place."""
    stated = table.parent / row["path"].replace("\\", "/")
    if "photo_id" not in row and os.path.isfile(stated):  # noqa: PTH113
        return row["path"]
    for ending, folder in product(endings(row["path"]), (table.parent, Path())):
        if found := metadata_of(path := (folder / ending).absolute()):
            whole = Prediction(status="unknown", path=str(path), fingerprint=found.fingerprint)
            ids = animal_ids(replace(whole, photo_id=found.photo_id))
            if row.get("photo_id") == found.photo_id or row["id"] in ids:
                return str(path)
    return None if metadata_of(stated) else row["path"]


def _columns(table: TableFile) -> tuple[dict[str, str], str]:
    """The keys by heading, and the headings of its boxes."""
    lines = (set(map(plain_heading, cells)) for rows in read_cells(table) for _, cells in rows)
    needed = [_HEADINGS[key].split() for key in ("path", "label")]
    header = next((x for x in lines if not any(map(x.isdisjoint, needed))), {"path", "label"})
    columns: dict[str, str] = {}
    for key, headings in _HEADINGS.items():
        if heading := next((h for h in headings.split() if h in header - columns.keys()), None):
            columns[heading] = key
    layout = next((each for each in _BOXES if set(each.split()) <= header), "")
    return columns | {heading: heading for heading in layout.split()}, layout


def _box_values(cells: Iterable[str], layout: str, where: str) -> list[float]:
    if " " not in layout:
        cells = re.split(r"[\s,;]+", "".join(cells).strip("[]() "))
    try:
        x, y, width, height = (float(cell.replace(",", ".")) for cell in cells)
    except ValueError as error:
        raise DataError(f"{where}: a box needs four numbers.") from error
    return [x, y, width - x, height - y] if layout in _CORNERS else [x, y, width, height]


def _sample(table: TableFile, row: dict[str, str], where: str) -> Sample:
    for column in ("path", "label"):
        if column not in row:
            raise DataError(f"{where}: the {column} is empty. Fill it in or delete the row.")
    split = split_named(row.get("split", ""))
    if "split" in row and not split:
        raise DataError(f"{where}: the split {row['split']!r} is not train, valid or test.")
    if is_url(row["path"]):
        raise DataError(f"{where}: the path is {URL_REFUSAL}.")
    label, rank, taxon = " ".join(row["label"].split()), row.get("rank", "").lower(), None
    if "name" in row and rank in get_args(Rank) and rank not in NOT_SCIENTIFIC:
        taxon = Taxon(label, row["name"], row.get("common_name"), cast(Rank, rank))
    path = table.parent / row["path"].replace("\\", "/")
    return Sample(
        path, label, split, row.get("group"), None, row.get("camera"), row.get("time"), taxon
    )
