from pathlib import Path
from typing import Annotated

import typer

from speciesid.cli import options
from speciesid.progress import printable


def review(
    results: options.Results,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="DIR", help="The page's folder: RESULTS-review."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(metavar="REF", help="A task or model whose classes to offer as corrections."),
    ] = None,
    root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder that the paths start from.")
    ] = None,
) -> None:
    """Make an offline web page on which to confirm or correct results."""
    from speciesid.api import reviewing

    page = reviewing.review(results, out, model=model, root=root)
    print(printable(f"Open {page.absolute().as_uri()} in a browser."))
