from typing import Any

import click

from speciesid.cli import options
from speciesid.progress import printable


@click.command(short_help="Make an offline web page on which to check results.")
@options.results
@options.path("--out", "-o", metavar="DIR", help="The page's folder: RESULTS-review.")
@options.text(
    "--model", metavar="REF", help="A task or model whose classes to offer as corrections."
)
@options.path("--root", metavar="DIR", help="The folder that the paths start from.")
def review(**given: Any) -> None:
    """Make a page on which to confirm or correct a .jsonl or .csv file of results."""
    from speciesid.api import reviewing

    page = reviewing.review(**given)
    print(printable(f"Open {page.absolute().as_uri()} in a browser."))
