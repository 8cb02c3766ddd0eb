import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from speciesid.cli import options
from speciesid.errors import SpeciesIdError, some
from speciesid.progress import say


@click.command(short_help="Name the species in photos.")
@options.photos
@options.task
@options.model
@options.text(
    "--top-k", type=click.IntRange(1), metavar="N", help="Candidates a photo: 5, or 1 in a table."
)
@options.format
@options.path("--output", "-o", metavar="FILE", help="Write to this file, not to stdout.")
@options.overwrite_output
@options.threshold
@options.quality
@options.crop
@options.path("--boxes", metavar="JSON", help="MegaDetector's results: an answer a box.")
@options.path("--species-list", metavar="FILE", help="A checklist of the species that occur.")
@options.text(
    "--measure", multiple=True, metavar="NAME=VALUE", help="A measurement of the animal. Repeat it."
)
@options.path("--measurements", metavar="CSV", help="Measurements and individuals by photo.")
@options.flag("--combine", help="Give one answer for an individual's photos.")
@options.coordinates
@options.root
@options.text("--ray", metavar="ADDRESS", help="Run on this Ray cluster, or on auto.")
@options.device
def predict(paths: Iterable[Path], output: Path | None, **given: Any) -> None:
    """Name the species in photos, folders, patterns, or - for a list on stdin.

    With -o, the same command resumes a run that was stopped.
    """
    from speciesid.api.surveying import survey
    from speciesid.reports.formats import choose_format

    choose_format(given["format"], output)  # Before a task trains its model.
    if values := _measurements(given.pop("measure")):
        if given["measurements"]:
            raise SpeciesIdError("Give measurements either by --measure or by --measurements.")
        given["measurements"] = values
    opening = {name: given.pop(name) for name in ("task", "model", "device", "quality", "crop")}
    with _saying_how_to_resume(output):
        summary = survey(options.open_identifier(**opening), paths, output, **given)
    if summary.files > 1:
        say(str(summary))
    if summary.unreadable:
        failures = some((f"{path} ({why})" for path, why in summary.unreadable.items()), 3)
        say(f"{len(summary.unreadable)} of {summary.files} files could not be read: {failures}.")
        sys.exit(1)


@contextmanager
def _saying_how_to_resume(output: Path | None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if output:
            say("Stopped. The same command goes on from here.")
        raise


def _measurements(texts: Iterable[str]) -> dict[str, Any]:
    values: dict[str, str] = {}
    for text in texts:
        name, equals, value = map(str.strip, text.partition("="))
        if not equals:
            raise SpeciesIdError(f"Write {text!r} as NAME=VALUE, or give a CSV to --measurements.")
        if values.setdefault(name, value) != value:
            raise SpeciesIdError(f"{name} is given twice. Use --measurements for several animals.")
    return values
