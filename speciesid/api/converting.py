"""Results in another format, without naming the photos again."""

import io
from dataclasses import replace
from pathlib import Path

from speciesid.api import PathLike
from speciesid.errors import SpeciesIdError
from speciesid.reports.formats import WRITERS, choose_format
from speciesid.reports.layout import Layout
from speciesid.reports.records import read_results
from speciesid.store.atomic import atomic_file


def convert(
    results: PathLike,
    output: PathLike,
    *,
    format: str | None = None,
    root: PathLike | None = None,
    coordinates: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a JSONL or CSV result file in another format."""
    source, target = Path(results).expanduser(), Path(output).expanduser()
    format = choose_format(format, target)
    top_k, placed = 1, False
    for p in read_results(source):  # A first pass also finds any damage before writing starts.
        top_k, placed = max(top_k, len(p.candidates)), placed or p.latitude is not None
    if coordinates and not placed:
        raise SpeciesIdError(f"{source} has no coordinates. Give --coordinates to predict.")
    if target.exists() and (target.samefile(source) or not target.is_file()):
        raise SpeciesIdError(f"Cannot replace {target}. Write to a new file.")
    if target.exists() and not overwrite:
        raise SpeciesIdError(f"{target} exists. Pass --overwrite to replace it.")
    base = Path(root).expanduser() if root else None
    layout = Layout(top_k=top_k, to_file=True, coordinates=coordinates, root=base)
    predictions = read_results(source)
    if not coordinates:
        predictions = (replace(p, latitude=None, longitude=None) for p in predictions)
    with atomic_file(target) as file:
        out = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        WRITERS[format](predictions, out, layout)
        out.detach()
