import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from speciesid.cli import options
from speciesid.errors import SpeciesIdError, some
from speciesid.progress import say, track


class Format(StrEnum):
    table = "table"
    csv = "csv"
    jsonl = "jsonl"


def predict(
    paths: options.PhotoPaths,
    task: options.TaskName = None,
    model: options.ModelReference = None,
    top_k: Annotated[
        int | None, typer.Option(min=1, help="Candidates a photo: 5 unless set, or 1 in a table.")
    ] = None,
    format: Annotated[
        Format | None, typer.Option(help="A table, unless the output ends in .csv or .jsonl.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this file, not to stdout.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the output file if it exists.")
    ] = False,
    threshold: options.Threshold = None,
    quality: options.Quality = options.Effort.standard,
    crop: options.Crop = True,
    boxes: Annotated[
        Path | None, typer.Option(metavar="JSON", help="MegaDetector's results: an answer a box.")
    ] = None,
    species_list: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A checklist of the species that occur.")
    ] = None,
    measure: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A measurement of the animal. Repeat it."),
    ] = None,
    sheet: Annotated[
        Path | None,
        typer.Option(
            "--measurements", metavar="CSV", help="Measurements and individuals by photo."
        ),
    ] = None,
    combine: Annotated[
        bool, typer.Option("--combine", help="Give one answer for an individual's photos.")
    ] = False,
    device: options.Device = "auto",
) -> None:
    """Name the species in photos."""
    from speciesid.inference.prediction import Prediction
    from speciesid.reports.writers import WRITERS

    photos = options.photos_in(paths)
    if output:
        _check_output(output, format, overwrite)
        for given in filter(None, (boxes, species_list, sheet)):
            if output.exists() and given.exists() and output.samefile(given):
                raise SpeciesIdError(f"{output} is an input. Write the results somewhere else.")
        if output.exists() and not any(path.exists() for path in paths):
            raise SpeciesIdError(f"There is no {some(paths)}, so {output} was left as it is.")
    values = _measurements(measure or [])
    if values and sheet:
        raise SpeciesIdError("Give measurements either by --measure or by --measurements.")
    identifier = options.open_identifier(task, model, device, quality, crop)
    suffix = output.suffix[1:].lower() if output else ""
    format = format or Format.__members__.get(suffix, Format.table)
    top_k = min(top_k or (1 if format == Format.table else 5), len(identifier.taxa))

    known: dict[str, Any] = {"top_k": top_k, "threshold": threshold, "species_list": species_list}
    if len(photos) == 1 and not (boxes or sheet):
        predictions = iter([identifier.predict(photos[0], measurements=values, **known)])
    else:
        predictions = identifier.predict_many(
            photos, measurements=sheet or values, boxes=boxes, combine=combine, **known
        )
    # A model that cannot run fails here, before an existing output file is emptied.
    first = next(predictions)
    failures: dict[str, None] = {}

    def counted() -> Iterator[Prediction]:
        for prediction in chain([first], predictions):
            if prediction.error:
                failures[f"{prediction.path} ({prediction.error})"] = None
            yield prediction

    # Records scrolling by are progress enough, and would tear a bar.
    scrolling = not output and format != Format.table and sys.stdout.isatty()
    results = counted() if scrolling else track(counted(), len(photos), "Naming")
    with _open(output, format) as out:
        WRITERS[format](results, out, top_k)
    if failures:
        say(f"{len(failures)} of {len(photos)} files could not be read: {some(failures, 3)}.")
        raise typer.Exit(1)


def _measurements(texts: list[str]) -> dict[str, Any]:
    values: dict[str, str] = {}
    for text in texts:
        name, equals, value = map(str.strip, text.partition("="))
        if not equals:
            raise SpeciesIdError(f"Write {text!r} as NAME=VALUE, or give a CSV to --measurements.")
        if values.setdefault(name, value) != value:
            raise SpeciesIdError(f"{name} is given twice. Use --measurements for several animals.")
    return values


def _check_output(output: Path, format: Format | None, overwrite: bool) -> None:
    from speciesid.images.find import SUFFIXES

    if output.suffix.lower() in SUFFIXES:
        raise SpeciesIdError(f"{output} is named like a photo. Results go in a text file.")
    if not format and output.suffix.lower() in {".json", ".tsv", ".xls", ".xlsx"}:
        raise SpeciesIdError(f"Cannot write {output.suffix} files. Name a .csv or .jsonl file.")
    if output.is_dir() or not output.parent.is_dir():
        raise SpeciesIdError(f"Cannot write to {output}: name a file in a folder that exists.")
    if output.is_file() and output.stat().st_size and not overwrite:
        raise SpeciesIdError(f"{output} exists. Pass --overwrite to replace it.")


def _open(output: Path | None, format: Format) -> AbstractContextManager[TextIO]:
    if not output:
        return nullcontext(sys.stdout)
    # Excel reads a CSV file as UTF-8 only if it starts with a byte-order mark.
    encoding = "utf-8-sig" if format == Format.csv else "utf-8"
    return output.open("w", encoding=encoding, errors="backslashreplace", newline="")
