from typing import Any

import click

from speciesid.cli import options


@click.command(short_help="Write results in another format.")
@options.results
@options.path("--output", "-o", required=True, metavar="FILE", help="The file to write.")
@options.format
@options.root
@options.path("--corrections", metavar="CSV", help="Apply what the review page downloaded.")
@options.coordinates
@options.overwrite_output
def convert(**given: Any) -> None:
    """Write a .jsonl or .csv file from `speciesid predict` in another format."""
    from speciesid.api import converting

    converting.convert(**given)
