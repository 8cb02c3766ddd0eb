from pathlib import Path
from typing import Annotated

import typer

from speciesid.cli.evaluate import exit_if_unreadable, summary
from speciesid.cli.options import Data, Device
from speciesid.progress import printable


def finetune(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model folder to write.")],
    task: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this task's recipe and taxon table.")
    ] = None,
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME", help="How to train: the task's, or else quick.")
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="dinov2-s, a timm name, hf:owner/name or torchvision:NAME."
        ),
    ] = None,
    taxa: Annotated[
        Path | None, typer.Option(metavar="CSV", help="The names and ranks behind the labels.")
    ] = None,
    credit: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The photos' source and terms, for the card.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a model already in the folder.")
    ] = False,
    device: Device = "auto",
) -> None:
    """Learn new classes from a folder of photos."""
    from speciesid import api

    result = api.finetune(
        data,
        out,
        task=task,
        recipe=recipe,
        backbone=backbone,
        taxa=taxa,
        credit=credit,
        device=device,
        overwrite=overwrite,
    )
    print(f"Learnt {result.classes} classes from {result.images:,} photos.")
    print(f"Cross-validation: top-1 {result.cross_validated_accuracy:.1%}")
    if result.test:
        print(f"Test split: {summary(result.test)}")
    print(printable(f"Saved in {result.folder}. Pass that to `speciesid predict --model`."))
    exit_if_unreadable(result.unreadable)
