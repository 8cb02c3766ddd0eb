from pathlib import Path
from typing import Any

import click

from speciesid.cli import options
from speciesid.progress import printable


@click.command(short_help="Write a model as ONNX and OpenVINO files.")
@options.task
@options.model
@options.path("--out", "-o", required=True, metavar="DIR", help="The folder to write.")
@click.option("--format", type=click.Choice(["onnx", "openvino"]), help="Both, unless set.")
@options.flag("--int8", help="Use 8 bits, and report what that costs. Needs --data.")
@options.path("--data", metavar="DATA", help="Labelled photos on which to measure the export.")
@options.flag("--overwrite", help="Replace an earlier export.")
def export(task: str | None, model: str | None, out: Path, **given: Any) -> None:
    """Write a model as ONNX and OpenVINO files that take pixels and give probabilities."""
    found, _ = options.open_model(task, model, "auto")
    from speciesid.api import exporting

    for each in exporting.export(found, out, **given):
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
    print(printable(f"The classes are in {out / 'labels.txt'}, in order."))
