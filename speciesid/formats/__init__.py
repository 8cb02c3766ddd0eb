"""Choosing a result format, and reading and writing through it. Each has a file of its own here."""

import io
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from speciesid.errors import DataError, SpeciesIdError, blaming
from speciesid.files import PathLike, local_path
from speciesid.media.find import SIDECARS, SUFFIXES, VIDEOS
from speciesid.plugin.contracts import Format, Layout
from speciesid.plugin.registry import registry
from speciesid.records import Prediction
from speciesid.spreadsheet import OTHER_WORKBOOKS, WORKBOOKS, TableLike


def choose_format(name: str | None, output: Path | None) -> Format:
    """Also checks that results can go to `output`."""
    suffix = output.suffix.lower() if output else ""
    claimed = _claiming(suffix)
    format = registry().formats.get(name or (claimed[0].name if claimed else "table"))
    if not output:
        if format.kind not in ("text", "sidecars"):
            raise SpeciesIdError(f"The format {format.name} needs -o PATH.")
        return format
    if format.kind == "folder" or format.is_in_place:
        if output.is_file() or not output.parent.is_dir():
            raise SpeciesIdError(f"Cannot write to {output}: name a folder in one that exists.")
        return format
    if suffix in SUFFIXES | VIDEOS:
        raise SpeciesIdError(f"{output} is named like a photo. Results go in a text file.")
    if suffix in SIDECARS | WORKBOOKS | OTHER_WORKBOOKS and format not in claimed:
        raise SpeciesIdError(
            f"speciesid writes no {suffix} files. Name a .csv, .xlsx or .jsonl file."
        )
    if not name and not claimed and suffix[1:2].isalpha():
        raise SpeciesIdError(
            f"The format of a {suffix} file is not clear. Name a .csv or .jsonl file, or give "
            "--format, such as megadetector."
        )
    if output.is_dir() or not output.parent.is_dir():
        raise SpeciesIdError(f"Cannot write to {output}: name a file in a folder that exists.")
    return format


def format_options(
    format: Format, link: bool, deployments: "TableLike | None", project: PathLike | None
) -> dict[str, Any]:
    """The fields of a layout that only some formats read."""
    is_own = registry().formats.owners[format.name].name == "builtin"
    if is_own and link and format.name != "folders":
        raise SpeciesIdError("--link is for --format folders.")
    if is_own and (deployments is not None or project) and format.name != "camtrap-dp":
        raise SpeciesIdError("--deployments and --project are for --format camtrap-dp.")
    return {"link": link, "deployments": deployments, "project": project and local_path(project)}


def read_results(path: Path) -> Iterator[Prediction]:
    """A workbook is taken for a CSV file that was saved as one, and any other file for JSONL."""
    readers = [format for format in _claiming(path.suffix.lower()) if format.read]
    if not readers and any(each.kind != "text" for each in _claiming(path.suffix.lower())):
        raise DataError(
            f"{path} is in a format that cannot be read back. Give a .jsonl or .csv file."
        )
    is_sheet = path.suffix.lower() in WORKBOOKS | OTHER_WORKBOOKS
    format = readers[0] if readers else registry().formats.get("csv" if is_sheet else "jsonl")
    assert format.read
    try:
        with blaming("format", format.name, passing=(OSError,)):
            is_own = registry().formats.owners[format.name].name == "builtin"
            for p in format.read(path):
                yield p if is_own else Prediction.from_dict(p.to_dict())
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error


def write_results(
    format: Format,
    records: Iterable[Prediction],
    out: IO[Any] | Path | None,
    layout: Layout,
    between: Callable[[], None] | None = None,
) -> None:
    """Once the writer has taken a record, `out` is flushed and `between` is called."""
    wraps = format.kind == "text" and isinstance(out, io.BufferedIOBase)
    if wraps:
        out = io.TextIOWrapper(cast(BinaryIO, out), "utf-8", "backslashreplace", newline="")

    def one_by_one() -> Iterator[Prediction]:
        for record in records:
            yield record
            if out and not isinstance(out, Path) and not out.closed:
                out.flush()
            if between:
                between()

    try:
        with blaming("format", format.name, passing=(OSError, sqlite3.Error)):  # The journal's.
            try:
                result = format.write(stream := one_by_one(), out, layout)
            except FileNotFoundError as error:  # Its own, and not the output's.
                raise RuntimeError(str(error)) from error
            if isinstance(result, str | bytes | Iterator):
                raise TypeError("`write` must write to `out`, and not return or yield its result")
        deque(stream, 0)  # What a writer passes over still has to be named and counted.
    finally:
        if wraps and isinstance(out, io.TextIOWrapper) and not out.closed:
            out.detach()


def _claiming(suffix: str) -> list[Format]:
    return [format for format in registry().formats.items.values() if suffix in format.suffixes]
