from typing import Any

import click

from speciesid.cli import options
from speciesid.progress import printable, say


@click.command(short_help="Upload a model to the Hugging Face Hub.")
@click.argument("model", metavar="DIR")
@click.argument("repo", metavar="OWNER/NAME")
@options.flag("--public", help="Let everyone see it.")
@options.text("--license", metavar="ID", help="The Hub's name for its licence, such as cc-by-4.0.")
@options.text(
    "--dataset",
    "datasets",
    multiple=True,
    metavar="OWNER/NAME",
    help="A Hub data set that it learnt from. Repeat it.",
)
@options.flag("--dry-run", help="Show what would be uploaded, and send nothing.")
@options.flag("--overwrite", help="Replace a model that the repository already has.")
def push(model: str, repo: str, public: bool, **given: Any) -> None:
    """Upload a model's weights, config and card to a private repository on the Hub."""
    from speciesid.api import pushing

    result = pushing.push(options.folder_first(model), repo, public=public, **given)
    files = ", ".join(f"{name} ({size / 1000:,.0f} kB)" for name, size in result.files.items())
    where = f"the {'public' if public else 'private'} repository {repo}"
    if result.reference:
        say(f"Uploaded {files} to {where}. Give this to --model:")
        print(result.reference)
    else:
        print(printable(f"Would upload {files} to {where}, with this card:\n\n{result.card}"))
