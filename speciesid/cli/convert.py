from pathlib import Path
from typing import Annotated

import typer

from speciesid.cli import options


def convert(
    results: options.Results,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    format: options.ResultFormat = None,
    root: options.Root = None,
    corrections: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Apply what the review page downloaded.")
    ] = None,
    coordinates: options.Coordinates = False,
    overwrite: options.OverwriteOutput = False,
) -> None:
    """Write results in another format, without naming the photos again."""
    from speciesid.api import converting

    converting.convert(
        results,
        output,
        format=format,
        root=root,
        corrections=corrections,
        coordinates=coordinates,
        overwrite=overwrite,
    )
