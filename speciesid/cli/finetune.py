import shlex
from collections.abc import Sequence
from typing import Any

import click

from speciesid.cli import options
from speciesid.progress import is_main_process, printable

_ENOUGH_TO_JUDGE = 30


@click.command(short_help="Learn new classes from labelled photos.")
@options.datasets
@options.path("--out", metavar="DIR", help="The model folder to write.")
@options.text("--install", metavar="NAME", help="Make the model available as --task NAME.")
@options.training_task
@options.recipe
@options.text(
    "--backbone", metavar="NAME", help="dinov2-s, a timm name, hf:owner/name or torchvision:NAME."
)
@options.text("--attention", metavar="NAME", help="ca, se, none, or another plugin's block.")
@options.text("--minutes", type=float, metavar="N", help="Plan to finish in this time.")
@options.text("--seed", type=int, metavar="N", help="The seed for weights and batches.")
@options.settings
@options.taxa
@options.text("--extend", metavar="REF", help="Add the classes to this task or model.")
@options.path(
    "--thresholds-from",
    multiple=True,
    metavar="DATA",
    help="Field photos, other species too, to fit 'unknown' on.",
)
@options.text("--credit", metavar="TEXT", help="The photos' source and terms, for the card.")
@options.path("--audit", metavar="CSV", help="List every duplicate and unreadable photo here.")
@options.flag("--overwrite", help="Replace a model that is already there.")
@options.device
def finetune(
    settings: Sequence[str], install: str | None, extend: str | None, **given: Any
) -> None:
    """Learn new classes from DATA: a folder per class (or train, valid and test folders of
    them), a zip, or a CSV. Several are joined."""
    from speciesid.api import finetuning
    from speciesid.reports.metrics import accuracy_line

    named = {name: given.pop(name) for name in ("backbone", "attention", "minutes", "seed")}
    changes = {k: v for k, v in named.items() if v is not None} | options.parse(settings)
    result = finetuning.finetune(settings=changes, install=install, extend=extend, **given)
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
