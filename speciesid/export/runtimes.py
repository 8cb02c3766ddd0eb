"""From a model to ONNX and OpenVINO files."""

import json
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from speciesid import __version__
from speciesid.data.dataset import most_held_out, read_dataset
from speciesid.data.sample import Sample
from speciesid.errors import DataError, ImageError, SpeciesIdError, some
from speciesid.export.onnx import read_for_openvino, runner, write_onnx
from speciesid.export.onnx_int8 import Quantizer
from speciesid.files import PathLike, filling
from speciesid.identifier import Identifier, loaded
from speciesid.media.decode import MOST_STRETCH, PADDING, Pixels
from speciesid.models.folder import WEIGHTS, Model
from speciesid.models.tasks import classes_by_label
from speciesid.pipeline.read import map_pixels
from speciesid.progress import log, track
from speciesid.records import Observation
from speciesid.spreadsheet import TableLike, table_file

LABELS, FACTS = "labels.txt", "model.json"
_FILES = {"onnx": ("model.onnx",), "openvino": ("model.xml", "model.bin")}
_OURS = {LABELS, FACTS, *(name for names in _FILES.values() for name in names)}
_MOST_TO_CALIBRATE = 128


@dataclass(frozen=True, kw_only=True)
class Exported:
    format: str
    path: Path
    megabytes: float
    images: int = 0
    accuracy: float | None = None
    """Top-1 on whole frames, if there was data."""
    float_accuracy: float | None = None
    """The same for the model in 32 bits."""
    agreement: float | None = None
    """The share of photos for which both have the same likeliest class."""


def export(
    model: Identifier | PathLike,
    out: PathLike,
    *,
    format: str | None = None,
    int8: bool = False,
    data: "TableLike | None" = None,
    overwrite: bool = False,
) -> list[Exported]:
    """Write a model as "onnx", as "openvino", or as both. `data` measures what it loses."""
    if format not in (None, *_FILES):
        raise SpeciesIdError(f"The format is onnx or openvino, not {format!r}.")
    if int8 and data is None:
        raise SpeciesIdError(
            "8 bits can cost accuracy. Give --data some labelled photos, on which to set the "
            "ranges and measure the loss."
        )
    folder, formats = Path(out).expanduser(), [format] if format else list(_FILES)
    _check_destination(folder, overwrite)
    source = loaded(model).model
    size = source.config.architecture.preprocessing.size
    with tempfile.TemporaryDirectory() as scratch, filling(folder) as new:
        samples = (
            [] if data is None else _known(read_dataset(table_file(data), Path(scratch)), source)
        )
        scored = most_held_out(samples)
        if scored and scored[0].split != "test":
            log.warning(
                "The data has no test split. Photos that the model learnt from hide a loss."
            )
        log.info("Tracing the network.")
        plain = Path(scratch, "float.onnx")
        graph = Path(scratch, "int8.onnx") if int8 else plain
        write_onnx(source, plain)
        quantizer = Quantizer(plain) if int8 else None
        if quantizer:
            spare, scored = _set_aside(samples, scored) if quantizer.needs_photos else ([], scored)
            log.info("Converting it to 8 bits.")
            quantizer.write_onnx(graph, _readable(spare, size))
        paths = {name: new / _FILES[name][0] for name in formats}
        if "onnx" in paths:
            shutil.copyfile(graph, paths["onnx"])
        if "openvino" in paths:
            converted = quantizer.for_openvino(graph) if quantizer else read_for_openvino(plain)
            ov.save_model(converted, paths["openvino"], compress_to_fp16=not int8)
        for name, text in companion_files(source, int8).items():
            (new / name).write_text(text, "utf-8", newline="\n")
        scores = (
            _score(source, scored, plain, list(paths.values())) if samples else [{}] * len(paths)
        )
        stale = _OURS - {path.name for path in new.iterdir()}
    for path in filter(Path.exists, (folder / name for name in sorted(stale))):
        log.warning(f"Deleting {path}, which was of the earlier export.")
        path.unlink()
    return [
        Exported(
            format=name,
            path=folder / _FILES[name][0],
            megabytes=sum((folder / each).stat().st_size for each in _FILES[name]) / 1e6,
            **measured,
        )
        for name, measured in zip(formats, scores, strict=True)
    ]


def _check_destination(folder: Path, overwrite: bool) -> None:
    if folder.is_file():
        raise SpeciesIdError(f"{folder} is a file. An export needs a folder.")
    if (folder / WEIGHTS).exists():
        raise SpeciesIdError(f"{folder} is a model's own folder. Export to another.")
    if (taken := sorted(name for name in _OURS if (folder / name).exists())) and not overwrite:
        raise SpeciesIdError(f"{folder} has {some(taken)}. Pass --overwrite to replace them.")


def _known(samples: list[Sample], model: Model) -> list[Sample]:
    labels = classes_by_label(model, {sample.label for sample in samples})
    if not (known := set(filter(labels.get, labels))):
        raise DataError(f"No label in the data ({some(labels)}) is a class of the model.")
    if others := [label for label in labels if label not in known]:
        log.warning(f"Left out labels that the model lacks ({len(others)}): {some(others)}.")
    return [sample for sample in samples if sample.label in known]


def _set_aside(samples: list[Sample], scored: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Photos that set the ranges, and the others to score."""
    pool = samples[: len(samples) - len(scored)] or scored[::2]
    order = np.random.default_rng(0).permutation(len(pool))[:_MOST_TO_CALIBRATE]
    spare = [pool[position] for position in order]
    log.info(f"{len(spare)} photos set the ranges, and are not scored.")
    taken = set(spare)
    return spare, [sample for sample in scored if sample not in taken]


def _readable(samples: Sequence[Sample], size: int) -> list[Pixels]:
    results = map_pixels(iter, (Observation(sample.path) for sample in samples), size, 1)
    photos = [pixels for pixels in results if not isinstance(pixels, ImageError)]
    if samples and not photos:
        raise DataError(f"Cannot read {some(sample.path for sample in samples)}.")
    return photos


def _score(model: Model, samples: list[Sample], plain: Path, paths: list[Path]) -> list[Any]:
    size = model.config.architecture.preprocessing.size
    right = classes_by_label(model, {sample.label for sample in samples})
    runs = [runner(path) for path in (plain, *paths)]

    def likeliest(pixels: Pixels) -> list[list[int]]:
        return [[int(run(pixels)[0].argmax()) for run in runs]]

    answers, hits = [], []
    results = map_pixels(likeliest, (Observation(sample.path) for sample in samples), size, 1)
    for result, sample in zip(track(results, len(samples), "Scoring"), samples, strict=True):
        if isinstance(result, ImageError):
            log.warning(f"Could not read {sample.path}: {result}")
        else:
            answers.append(np.equal(result, result[0]))
            hits.append(np.isin(result, right[sample.label]))
    if not hits:
        raise DataError("The data has no readable photo left to score. Give it more.")
    (before, *after), (_, *same) = np.mean(hits, 0).tolist(), np.mean(answers, 0).tolist()
    return [
        {"images": len(hits), "accuracy": a, "float_accuracy": before, "agreement": s}
        for a, s in zip(after, same, strict=True)
    ]


def companion_files(model: Model, int8: bool) -> dict[str, str]:
    config = model.config
    facts = {
        "model": model.version,
        "software": f"speciesid {__version__}",
        "int8": int8,
        "size": config.architecture.preprocessing.size,
        "most_stretch": MOST_STRETCH,
        "padding": PADDING,
        "thresholds": asdict(config.thresholds),
        "notes": model.notes,
        "credit": config.training.credit or None,
        "taxa": [{"name": taxon.name, **asdict(taxon)} for taxon in config.taxa],
    }
    return {
        LABELS: "".join(f"{' '.join(taxon.label.splitlines())}\n" for taxon in config.taxa),
        FACTS: json.dumps(facts, ensure_ascii=False, indent=1) + "\n",
    }
