"""The commands that work on results."""

from typing import Annotated

import typer

import speciesid
from speciesid.cli.options import (
    Coordinates,
    Deployments,
    Device,
    Events,
    FormatName,
    Language,
    Link,
    ModelRef,
    Overwrite,
    Project,
    Results,
    Root,
    TaskName,
    Text,
    Texts,
    model_reference,
    option,
)
from speciesid.progress import printable

Start = Annotated[Text, option("DIR", "The folder that the paths start from.")]
Corrections = Annotated[Texts, option("CSV", "Verdicts from a review. Repeat it: the last holds.")]


def review(
    results: Results,
    out: Annotated[Text, option("DIR", "The page's folder: RESULTS-review.", "--out", "-o")] = None,
    model: Annotated[
        Text, option("REF", "A task or model whose classes to offer as corrections.")
    ] = None,
    root: Start = None,
    corrections: Corrections = None,
    language: Language = None,
) -> None:
    """Make an offline web page on which to confirm or correct results."""
    page = speciesid.review(
        results, out, model=model, root=root, corrections=corrections, language=language
    )
    print(printable(f"Open {page.absolute().as_uri()} in a browser."))


def serve(
    results: Annotated[Text, typer.Argument(metavar="[RESULTS]")] = None,
    task: TaskName = None,
    model: ModelRef = None,
    port: Annotated[int | None, option("N", "8377, or the next that is free.")] = None,
    host: Annotated[str, option("ADDRESS", "Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        Text, typer.Option(metavar="TEXT", envvar="SPECIESID_TOKEN", help="Ask visitors for this.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the app in a browser.")] = True,
    root: Start = None,
    corrections: Annotated[
        Text, option("CSV", "Where to save verdicts: corrections.csv beside RESULTS.")
    ] = None,
    language: Language = None,
    device: Device = "auto",
) -> None:
    """Start a web app on this computer: identify, review and teach."""
    speciesid.serve(
        results,
        model=model_reference(task, model) if task or model else None,
        port=port,
        host=host,
        token=token,
        browser=browser,
        root=root,
        corrections=corrections,
        language=language,
        device=device,
        on_start=lambda address: print(f"Serving at {address} until Ctrl-C.", flush=True),
    )


def convert(
    results: Results,
    output: Annotated[
        Text, option("PATH", "Where to write, except for xmp.", "--output", "-o")
    ] = None,
    format: FormatName = None,
    root: Root = None,
    corrections: Corrections = None,
    language: Language = None,
    events: Events = None,
    link: Link = False,
    deployments: Deployments = None,
    project: Project = None,
    coordinates: Coordinates = False,
    overwrite: Overwrite = False,
) -> None:
    """Write results in another format.

    RESULTS is a .csv, .xlsx or .jsonl file from `speciesid predict`.
    """
    speciesid.convert(
        results,
        output,
        format=format,
        root=root,
        corrections=corrections,
        language=language,
        events=events,
        link=link,
        deployments=deployments,
        project=project,
        coordinates=coordinates,
        overwrite=overwrite,
    )
