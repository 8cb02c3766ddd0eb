"""The result formats, and which one a file's name asks for."""

from collections.abc import Callable, Iterable
from pathlib import Path

from speciesid.errors import SpeciesIdError
from speciesid.images.find import SIDECARS, SUFFIXES
from speciesid.inference.prediction import Prediction
from speciesid.reports.darwin_core import write_darwin_core
from speciesid.reports.layout import Layout, Out
from speciesid.reports.megadetector import write_megadetector
from speciesid.reports.records import write_csv, write_jsonl
from speciesid.reports.terminal import write_table
from speciesid.spreadsheet import OTHER_WORKBOOKS, WORKBOOKS

WRITERS: dict[str, Callable[[Iterable[Prediction], Out, Layout], None]] = {
    "table": write_table,
    "csv": write_csv,
    "jsonl": write_jsonl,
    "megadetector": write_megadetector,
    "darwin-core": write_darwin_core,
}
_BY_SUFFIX = {".csv": "csv", ".jsonl": "jsonl"}
_BY_SUFFIX |= dict.fromkeys((".txt", ".text", ".log", ".out"), "table")


def choose_format(format: str | None, output: Path | None) -> str:
    """Also checks that results can go to `output`."""
    if format and format not in WRITERS:
        raise SpeciesIdError(f"There is no format {format!r}. There are: {', '.join(WRITERS)}.")
    if not output:
        return format or "table"
    suffix = output.suffix.lower()
    if suffix in SUFFIXES:
        raise SpeciesIdError(f"{output} is named like a photo. Results go in a text file.")
    if suffix in SIDECARS | WORKBOOKS | OTHER_WORKBOOKS:
        raise SpeciesIdError(f"speciesid writes no {suffix} files. Name a .csv or .jsonl file.")
    if not format and suffix not in _BY_SUFFIX and suffix[1:2].isalpha():
        raise SpeciesIdError(
            f"The format of a {suffix} file is not clear. Name a .csv or .jsonl file, or give "
            "--format, such as megadetector."
        )
    if output.is_dir() or not output.parent.is_dir():
        raise SpeciesIdError(f"Cannot write to {output}: name a file in a folder that exists.")
    return format or _BY_SUFFIX.get(suffix, "table")
