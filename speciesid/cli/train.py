"""The commands that make and measure models."""

import json
import re
import shlex
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import speciesid
from speciesid.cli.options import (
    AsJson,
    Crop,
    Datasets,
    Device,
    Language,
    ModelRef,
    NoLocation,
    Overwrite,
    QualityName,
    RecipeName,
    Settings,
    TaskName,
    TaxaFile,
    Text,
    Texts,
    Threshold,
    TrainingTask,
    Where,
    exit_if_unreadable,
    location_from,
    open_model,
    option,
    parse_settings,
)
from speciesid.errors import SpeciesIdError, some
from speciesid.progress import is_main_process, printable

if TYPE_CHECKING:
    from speciesid.training.compare import Comparison

Boxes = Annotated[Text, option("JSON", "MegaDetector's results: use each box, not the frame.")]
_ENOUGH_TO_JUDGE = 30
_HEADER = ("Variant", "Top-1", "95% interval", "Precision", "Recall", "F1")
_COST_HEADER = ("Parameters", "MACs", "Latency", "Model")


def finetune(
    data: Annotated[Texts, typer.Argument(metavar="[DATA]...")] = None,
    out: Annotated[Text, option("DIR", "The model folder to write.")] = None,
    install: Annotated[Text, option("NAME", "Make the model available as --task NAME.")] = None,
    task: TrainingTask = None,
    recipe: RecipeName = None,
    backbone: Annotated[
        Text,
        option(
            "NAME", "dinov2-s, a timm name, hf:owner/name or torchvision:NAME.", among="backbones"
        ),
    ] = None,
    attention: Annotated[
        Text, option("NAME", "ca, se, none, or another plugin's block.", among="attention")
    ] = None,
    minutes: Annotated[float | None, option("N", "Plan to finish in this time.")] = None,
    seed: Annotated[int | None, option("N", "The seed for weights and batches.")] = None,
    settings: Settings = None,
    names: Annotated[Text, option("FILE", "A species list to learn from, photos or not.")] = None,
    taxa: TaxaFile = None,
    boxes: Boxes = None,
    language: Language = None,
    extend: Annotated[Text, option("REF", "Teach this task or model more.")] = None,
    thresholds_from: Annotated[
        Texts, option("DATA", "Field photos, other species too, to fit 'unknown' on.")
    ] = None,
    credit: Annotated[Text, option("TEXT", "The photos' source and terms, for the card.")] = None,
    audit: Annotated[Text, option("CSV", "List every duplicate and unreadable photo here.")] = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
) -> None:
    """Learn classes from labelled photos, or from their names.

    DATA is a folder per class (or train, valid and test folders of them), a zip, a CSV, or a
    data set in the layout of CUB, COCO or Camtrap DP. Several are joined.
    """
    from speciesid.evaluation.report import accuracy_line

    named = {"backbone": backbone, "attention": attention, "minutes": minutes, "seed": seed}
    result = speciesid.finetune(
        data or (),
        out,
        install=install,
        task=task,
        recipe=recipe,
        settings={k: v for k, v in named.items() if v is not None} | parse_settings(settings),
        taxa=taxa,
        names=names,
        boxes=boxes,
        language=language,
        extend=extend,
        thresholds_from=thresholds_from or (),
        credit=credit,
        audit=audit,
        device=device,
        overwrite=overwrite,
    )
    if not is_main_process():
        return
    classes = f"{result.classes} {'more ' if extend else ''}class{'es' * (result.classes > 1)}"
    if result.updated:
        updated = some(result.updated, 3)
        classes = (
            f"{classes}, and more about {updated}," if result.classes else f"more about {updated}"
        )
    sources = [*["their names"] * bool(names), *[f"{result.images:,} photos"] * bool(data)]
    print(printable(f"Learnt {classes} from {' and '.join(sources)}."))
    if result.held_out_accuracy is not None:
        count = result.held_out_images
        caution = ", too few to judge by" if count < _ENOUGH_TO_JUDGE else ""
        print(f"Held out: top-1 {result.held_out_accuracy:.1%} on {count:,} photos{caution}")
        print(f"  {result.held_out_method}.")
    elif names:
        print("It is unmeasured, and so gives few names. --thresholds-from measures it on photos.")
    for name, why in result.at_risk.items():
        print(printable(f"At risk: {name}, since {why}. Evaluate it on photos of its own."))
    if result.test:
        print(f"Test split: {accuracy_line(result.test)}")
    use = f"--task {install}" if install else f"--model {shlex.quote(str(result.folder))}"
    print(printable(f"Saved in {result.folder}. Predict with {use}."))
    exit_if_unreadable(result.unreadable)


def evaluate(
    data: Datasets,
    task: TaskName = None,
    model: ModelRef = None,
    as_json: AsJson = False,
    plots: Annotated[
        Text, option("DIR", "Draw confusion, coverage and training curves here.")
    ] = None,
    plot_format: Annotated[Literal["png", "svg", "pdf"], typer.Option(help="Of --plots.")] = "png",
    boxes: Boxes = None,
    threshold: Threshold = None,
    location: Where = None,
    no_location: NoLocation = False,
    language: Language = None,
    quality: QualityName = "standard",
    crop: Crop = True,
    device: Device = "auto",
) -> None:
    """Measure a model on labelled photos.

    DATA has any form that `speciesid finetune` reads.
    """
    from speciesid.evaluation.report import full_report

    if plot_format != "png" and not plots:
        raise SpeciesIdError("Say where to draw them, with --plots DIR.")
    identifier = open_model(task, model, device=device, quality=quality, crop=crop)
    result = speciesid.evaluate(
        identifier,
        *data,
        threshold=threshold,
        location=location_from(location, no_location),
        language=language,
        boxes=boxes,
        plots=plots,
        plot_format=plot_format,
    )
    print(json.dumps(result.to_dict()) if as_json else full_report(result).rstrip())
    exit_if_unreadable(result.unreadable)


def compare(
    data: Annotated[str, typer.Argument(metavar="DATA")],
    variant: Annotated[
        list[str], option("SETTINGS", "KEY=VALUE pairs. Repeat it.", "--variant", "-v")
    ],
    cross: Annotated[Texts, option("SETTINGS", "Train every variant with each of these.")] = None,
    task: TrainingTask = None,
    recipe: RecipeName = None,
    settings: Settings = None,
    taxa: TaxaFile = None,
    out: Annotated[Text, option("DIR", "Keep the models here, so a rerun resumes.")] = None,
    as_json: AsJson = False,
    device: Device = "auto",
) -> None:
    """Train variants of a recipe on one split, and set them side by side."""
    from speciesid.formats.table import format_table

    names = [f"{one} {other}".strip() for one in variant for other in cross or [""]]
    variants = {n or "(unchanged)": parse_settings([*(settings or ()), *_pairs(n)]) for n in names}
    results: list[Comparison] = []
    try:
        results.extend(
            speciesid.compare(
                data, variants, out=out, task=task, recipe=recipe, taxa=taxa, device=device
            )
        )
    finally:  # Variants that finished are shown even if a later one does not.
        if results and as_json:
            print(json.dumps([asdict(result) for result in results], default=str))
        elif results:
            print(format_table(_HEADER + _COST_HEADER, [_row(r) for r in results]), end="")
    exit_if_unreadable(results[0].unreadable)


def _pairs(text: str) -> list[str]:
    """Split before each KEY= that is not inside a TOML table."""
    return re.split(r"\s+(?=[\w.]+=)(?![^{]*\})", text) if text else []


def _row(result: "Comparison") -> list[str]:
    from speciesid.evaluation.report import score_cells

    test, cost = result.test, result.cost
    return [
        result.variant,
        f"{test.accuracy:.1%}",
        "{:.1%} to {:.1%}".format(*test.accuracy_interval),
        *score_cells(test.macro),
        f"{cost.parameters:,}",
        f"{cost.multiply_accumulates / 1e6:,.1f} M",
        f"{cost.latency_ms:.1f} ms",
        str(result.folder or ""),
    ]
