"""The commands that hand a model on."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

import speciesid
from speciesid.cli.options import (
    ModelRef,
    Overwrite,
    TaskName,
    Text,
    Texts,
    flag,
    open_model,
    option,
)
from speciesid.progress import log, printable


def export(
    out: Annotated[str, option("DIR", "The folder to write.", "--out", "-o")],
    task: TaskName = None,
    model: ModelRef = None,
    format: Annotated[
        Literal["onnx", "openvino"] | None, typer.Option(help="Both, unless set.")
    ] = None,
    int8: Annotated[
        bool, flag("--int8", "Use 8 bits, and report what that costs. Needs --data.")
    ] = False,
    data: Annotated[Text, option("PATH", "Labelled photos on which to measure the export.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX and OpenVINO files.

    They take pixels and give probabilities.
    """
    identifier = open_model(task, model)
    for each in speciesid.export(
        identifier, out, format=format, int8=int8, data=data, overwrite=overwrite
    ):
        weights = " with model.bin" if each.format == "openvino" else ""
        line = f"{each.path}{weights}: {each.megabytes:.3g} MB."
        if each.accuracy is not None and each.float_accuracy is not None:
            line += (
                f" Top-1 {each.accuracy:.1%} on {each.images:,} photos, against "
                f"{each.float_accuracy:.1%} in 32 bits "
                f"({100 * (each.accuracy - each.float_accuracy):+.1f} points). "
                f"The two agree on {each.agreement:.1%}."
            )
        print(printable(line))
    print(printable(f"The classes are in {Path(out, 'labels.txt')}, in order."))


def push(
    model: Annotated[str, typer.Argument(metavar="DIR")],
    repo: Annotated[str, typer.Argument(metavar="OWNER/NAME")],
    public: Annotated[bool, flag("--public", "Let everyone see it.")] = False,
    license: Annotated[
        Text, option("ID", "The Hub's name for its licence, such as cc-by-4.0.")
    ] = None,
    dataset: Annotated[
        Texts, option("OWNER/NAME", "A Hub data set that it learnt from. Repeat it.")
    ] = None,
    dry_run: Annotated[
        bool, flag("--dry-run", "Show what would be uploaded, and send nothing.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Upload a model to the Hugging Face Hub.

    Its weights, config and card go to a private repository.
    """
    result = speciesid.push(
        _folder_first(model),
        repo,
        public=public,
        license=license,
        datasets=dataset or (),
        dry_run=dry_run,
        overwrite=overwrite,
    )
    files = ", ".join(f"{name} ({size / 1000:,.0f} kB)" for name, size in result.files.items())
    where = f"the {'public' if public else 'private'} repository {repo}"
    if result.reference:
        log.info(f"Uploaded {files} to {where}. Give this to --model:")
        print(result.reference)
    else:
        print(printable(f"Would upload {files} to {where}, with this card:\n\n{result.card}"))


def new_plugin(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    model: Annotated[str, option("DIR", "A model folder, a task, or hf:owner/name.")],
    out: Annotated[Text, option("PATH", "The package's folder: speciesid-NAME.")] = None,
    description: Annotated[Text, option("TEXT", "One line, for `speciesid tasks`.")] = None,
) -> None:
    """Write an installable package that supplies a model as a task.

    NAME starts with a letter, and has letters, digits, - and _.
    """
    folder = speciesid.new_plugin(
        name, _folder_first(model), out or f"speciesid-{name}", description=description
    )
    # pip would look on PyPI for a bare name.
    place = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    print(printable(f"Wrote {folder}. To use it:\n  pip install {place}"))
    print(f"  speciesid predict PHOTO --task {name}")


def _folder_first(reference: str) -> Path | str:
    """Where a folder is what the command asks for, a task of the same name comes second."""
    return Path(reference) if Path(reference, "config.json").exists() else reference
