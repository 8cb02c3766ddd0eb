"""From a model to ONNX and OpenVINO files."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from speciesid.api import PathLike
from speciesid.api.loading import find_model
from speciesid.errors import DataError, ImageError, SpeciesIdError, some
from speciesid.images.decode import Pixels, load_pixels
from speciesid.inference.pipeline import attempt, map_ahead
from speciesid.networks.portable import read_for_openvino, runner, write_onnx
from speciesid.networks.portable_int8 import Quantizer
from speciesid.progress import say, track
from speciesid.reports.exported import FACTS, LABELS, companion_files
from speciesid.store.atomic import filling
from speciesid.store.folder import WEIGHTS, Model
from speciesid.taxa.names import NameIndex
from speciesid.training.dataset import Sample, most_held_out, read_dataset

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
    model: Model | PathLike,
    out: PathLike,
    *,
    format: str | None = None,
    int8: bool = False,
    data: PathLike | None = None,
    overwrite: bool = False,
) -> list[Exported]:
    """Write a model as "onnx", as "openvino", or as both. `data` measures what it loses."""
    if format not in (None, *_FILES):
        raise SpeciesIdError(f"The format is onnx or openvino, not {format!r}.")
    if int8 and not data:
        raise SpeciesIdError(
            "8 bits can cost accuracy. Give --data some labelled photos, on which to set the "
            "ranges and measure the loss."
        )
    folder, formats = Path(out).expanduser(), [format] if format else list(_FILES)
    _check_destination(folder, overwrite)
    model = model if isinstance(model, Model) else find_model(model, "auto")[0]
    size = model.config.architecture.preprocessing.size
    with tempfile.TemporaryDirectory() as scratch, filling(folder) as new:
        samples = (
            _known(read_dataset(Path(data).expanduser(), Path(scratch)), model) if data else []
        )
        scored = most_held_out(samples)
        if scored and scored[0].split != "test":
            say("The data has no test split. Photos that the model learnt from hide a loss.")
        say("Tracing the network.")
        plain = Path(scratch, "float.onnx")
        graph = Path(scratch, "int8.onnx") if int8 else plain
        write_onnx(model, plain)
        quantizer = Quantizer(plain) if int8 else None
        if quantizer:
            spare, scored = _set_aside(samples, scored) if quantizer.needs_photos else ([], scored)
            say("Converting it to 8 bits.")
            quantizer.write_onnx(graph, _readable(spare, size))
        paths = {name: new / _FILES[name][0] for name in formats}
        if "onnx" in paths:
            shutil.copyfile(graph, paths["onnx"])
        if "openvino" in paths:
            converted = quantizer.for_openvino(graph) if quantizer else read_for_openvino(plain)
            ov.save_model(converted, paths["openvino"], compress_to_fp16=not int8)
        for name, text in companion_files(model, int8).items():
            (new / name).write_text(text, "utf-8", newline="\n")
        scores = _score(model, scored, plain, list(paths.values())) if data else [{}] * len(paths)
        stale = _OURS - {path.name for path in new.iterdir()}
    for path in filter(Path.exists, (folder / name for name in sorted(stale))):
        say(f"Deleting {path}, which was of the earlier export.")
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
    index, labels = NameIndex(model.config.taxa), sorted({sample.label for sample in samples})
    if not (known := set(filter(index.find, labels))):
        raise DataError(f"No label in the data ({some(labels)}) is a class of the model.")
    if others := [label for label in labels if label not in known]:
        say(f"Left out labels that the model lacks ({len(others)}): {some(others)}.")
    return [sample for sample in samples if sample.label in known]


def _set_aside(samples: list[Sample], scored: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    """Photos that set the ranges, and the others to score."""
    pool = samples[: len(samples) - len(scored)] or scored[::2]
    order = np.random.default_rng(0).permutation(len(pool))[:_MOST_TO_CALIBRATE]
    spare = [pool[position] for position in order]
    say(f"{len(spare)} photos set the ranges, and are not scored.")
    taken = set(spare)
    return spare, [sample for sample in scored if sample not in taken]


def _readable(samples: Sequence[Sample], size: int) -> list[Pixels]:
    loaded = map_ahead(lambda sample: attempt(load_pixels, sample.path, size), samples)
    photos = [pixels for pixels in loaded if not isinstance(pixels, ImageError)]
    if samples and not photos:
        raise DataError(f"Cannot read {some(sample.path for sample in samples)}.")
    return photos


def _score(model: Model, samples: list[Sample], plain: Path, paths: list[Path]) -> list[Any]:
    size, index = model.config.architecture.preprocessing.size, NameIndex(model.config.taxa)
    runs = [runner(path) for path in (plain, *paths)]

    def likeliest(sample: Sample) -> list[int]:
        pixels = load_pixels(sample.path, size)[None]
        return [int(run(pixels)[0].argmax()) for run in runs]

    answers, hits = [], []
    results = map_ahead(lambda sample: attempt(likeliest, sample), samples)
    for result, sample in zip(track(results, len(samples), "Scoring"), samples, strict=True):
        if isinstance(result, ImageError):
            say(f"Could not read {sample.path}: {result}")
        else:
            answers.append(np.equal(result, result[0]))
            hits.append(np.isin(result, index.find(sample.label)))
    if not hits:
        raise DataError("The data has no readable photo left to score. Give it more.")
    (before, *after), (_, *same) = np.mean(hits, 0).tolist(), np.mean(answers, 0).tolist()
    return [
        {"images": len(hits), "accuracy": a, "float_accuracy": before, "agreement": s}
        for a, s in zip(after, same, strict=True)
    ]
