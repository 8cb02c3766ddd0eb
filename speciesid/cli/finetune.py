import shlex
from pathlib import Path
from typing import Annotated

import typer

from speciesid.cli import options
from speciesid.progress import is_main_process, printable

_ENOUGH_TO_JUDGE = 30


def finetune(
    data: options.Datasets,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The model folder to write.")
    ] = None,
    install: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make the model available as --task NAME.")
    ] = None,
    task: options.TrainingTask = None,
    recipe: options.RecipeReference = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="dinov2-s, a timm name, hf:owner/name or torchvision:NAME."
        ),
    ] = None,
    attention: Annotated[
        str | None, typer.Option(metavar="NAME", help="ca, se, none, or another plugin's block.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Plan to finish in this time.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed for weights and batches.")] = None,
    settings: options.Settings = None,
    taxa: options.Taxa = None,
    extend: Annotated[
        str | None, typer.Option(metavar="REF", help="Add the classes to this task or model.")
    ] = None,
    thresholds_from: Annotated[
        list[Path] | None,
        typer.Option(metavar="DATA", help="Field photos, other species too, to fit 'unknown' on."),
    ] = None,
    credit: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The photos' source and terms, for the card.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a model that is already there.")
    ] = False,
    device: options.Device = "auto",
) -> None:
    """Learn new classes from labelled photos."""
    from speciesid.api import finetuning
    from speciesid.reports.metrics import accuracy_line

    named = {"backbone": backbone, "attention": attention, "minutes": minutes, "seed": seed}
    result = finetuning.finetune(
        data,
        out,
        install=install,
        task=task,
        recipe=recipe,
        settings={k: v for k, v in named.items() if v is not None} | options.parse(settings),
        taxa=taxa,
        extend=extend,
        thresholds_from=thresholds_from or (),
        credit=credit,
        device=device,
        overwrite=overwrite,
    )
    if not is_main_process():
        return
    classes = f"{result.classes} {'more ' if extend else ''}class{'es' * (result.classes > 1)}"
    print(f"Learnt {classes} from {result.images:,} photos.")
    if result.held_out_accuracy is not None:
        count = result.held_out_images
        caution = ", too few to judge by" if count < _ENOUGH_TO_JUDGE else ""
        print(f"Held out: top-1 {result.held_out_accuracy:.1%} on {count:,} photos{caution}")
    if result.test:
        print(f"Test split: {accuracy_line(result.test)}")
    use = f"--task {install}" if install else f"--model {shlex.quote(str(result.folder))}"
    print(printable(f"Saved in {result.folder}. Predict with {use}."))
    options.exit_if_unreadable(result.unreadable)
