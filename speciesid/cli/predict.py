from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from speciesid.cli import options
from speciesid.errors import SpeciesIdError, some
from speciesid.progress import say


def predict(
    paths: options.PhotoPaths,
    task: options.TaskName = None,
    model: options.ModelReference = None,
    top_k: Annotated[
        int | None, typer.Option(min=1, help="Candidates a photo: 5 unless set, or 1 in a table.")
    ] = None,
    format: options.ResultFormat = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write to this file, not to stdout.")
    ] = None,
    overwrite: options.OverwriteOutput = False,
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
    coordinates: options.Coordinates = False,
    root: options.Root = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster, or on auto.")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Name the species in photos. With -o, the same command resumes a run that was stopped."""
    from speciesid.api.surveying import survey
    from speciesid.reports.formats import choose_format

    choose_format(format, output)  # Before a task trains its model.
    values = _measurements(measure or [])
    if values and sheet:
        raise SpeciesIdError("Give measurements either by --measure or by --measurements.")
    with _saying_how_to_resume(output):
        summary = survey(
            options.open_identifier(task, model, device, quality, crop),
            paths,
            output,
            format=format,
            overwrite=overwrite,
            root=root,
            ray=ray,
            top_k=top_k,
            threshold=threshold,
            species_list=species_list,
            measurements=sheet or values,
            boxes=boxes,
            combine=combine,
            coordinates=coordinates,
        )
    if summary.files > 1:
        say(str(summary))
    if summary.unreadable:
        failures = some((f"{path} ({why})" for path, why in summary.unreadable.items()), 3)
        say(f"{len(summary.unreadable)} of {summary.files} files could not be read: {failures}.")
        raise typer.Exit(1)


@contextmanager
def _saying_how_to_resume(output: Path | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if output:
            say("Stopped. The same command goes on from here.")
        raise


def _measurements(texts: list[str]) -> dict[str, Any]:
    values: dict[str, str] = {}
    for text in texts:
        name, equals, value = map(str.strip, text.partition("="))
        if not equals:
            raise SpeciesIdError(f"Write {text!r} as NAME=VALUE, or give a CSV to --measurements.")
        if values.setdefault(name, value) != value:
            raise SpeciesIdError(f"{name} is given twice. Use --measurements for several animals.")
    return values
