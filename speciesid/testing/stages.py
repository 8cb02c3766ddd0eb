"""Checks of detectors, priors, formats and commands, through the code that users will run."""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import typer
from PIL import Image

from speciesid.cli import app, plugin_command
from speciesid.errors import some
from speciesid.files import PathLike, atomic_file, filling, has_contents
from speciesid.formats import write_results
from speciesid.media.box import Box
from speciesid.media.metadata import Metadata
from speciesid.media.synthetic import synthetic_pixels
from speciesid.models.config import Thresholds
from speciesid.pipeline.decide import Rules
from speciesid.pipeline.detect import detect, detections_of, with_file
from speciesid.pipeline.inputs import observe, observe_all
from speciesid.pipeline.priors import build_priors, priors
from speciesid.pipeline.read import read
from speciesid.plugin.contracts import Command, Detector, Format, Layout, Prior
from speciesid.plugin.registry import registry
from speciesid.records import Observation, Prediction
from speciesid.taxonomy.rollup import RollUp
from speciesid.taxonomy.taxon import Taxon
from speciesid.testing.subject import checking, require

_TAXA = (
    Taxon("hoopoe", "Upupa epops", "Eurasian Hoopoe", "species"),
    Taxon("barn owl", "Tyto alba", "Western Barn Owl", "species"),
    Taxon("crow", "Corvus", rank="genus"),
    Taxon('Röhre, "other"'),
)
_PLACED = Metadata(time="2026-05-17T06:30:09", latitude=47.1, longitude=8.5)


def check_detector(
    detector: Detector | str, value: PathLike | None = None, photos: Iterable[PathLike] = ()
) -> None:
    """It gives valid detections, and the same ones twice. One that reads a file needs that file as
    `value`, and the `photos` that it is about."""
    with checking(registry().detectors, detector) as name:
        found, text = registry().detectors.get(name), value and os.fspath(value)
        given = list(observe_all(photos)) or list(map(observe, synthetic_pixels(2, 320)))
        if found.read and text:
            given = with_file(given, found, text)
        first, again = (list(detect(read(given, None), found, text or None)) for _ in range(2))
        errors = [each.error for each in first if each.error]
        require(not errors, f"a photo cannot be read: {some(errors, 1)}.")
        same = list(map(detections_of, first)) == list(map(detections_of, again))
        require(same, "it finds other things in the same photo from call to call.")


def check_prior(prior: Prior | str, value: Any = None, taxa: Sequence[Taxon] = _TAXA) -> None:
    """It gives valid weights, and the same ones twice, with and without a place, time and path."""
    with checking(registry().priors, prior) as name:
        scores = np.full(len(taxa), 1 / len(taxa), np.float32)
        bare = Observation(b"", scores=scores, metadata=Metadata())
        place = _PLACED.latitude or 0, _PLACED.longitude or 0
        given = [bare, replace(bare, path="card/1.jpg", metadata=_PLACED, location=place)]
        first, again = (
            [[np.asarray(w.values).tolist() for w in each.weights] for each in priors(given, built)]
            for built in [build_priors(taxa, {name: value})] * 2
        )
        require(first == again, "it gives one photo other weights from call to call.")


def check_format(format: Format | str) -> None:
    """It writes every kind of record, and none. With `read`, paths and names come back."""
    with checking(registry().formats, format) as name, tempfile.TemporaryDirectory() as scratch:
        found = registry().formats.get(name)
        odd = [each for each in found.suffixes if not re.fullmatch(r"\.[a-z0-9_-]+", each)]
        require(not odd, f"its suffixes must be like ('.csv',), in lower case, unlike {some(odd)}.")
        require(
            found.suffixes or not found.read,
            "`read` is used only for a file with one of its suffixes.",
        )
        others = (each for each in registry().formats.items.values() if each.name != name)
        taken = {suffix for each in others for suffix in each.suffixes} & set(found.suffixes)
        require(not taken, f"another format has the suffix {some(taken)}.")
        for records in [], _records(Path(scratch)):
            path = Path(scratch, f"results{len(records)}{''.join(found.suffixes[:1])}")
            layout = Layout(top_k=2, to_file=True, root=Path(scratch))
            is_folder = found.kind == "folder" or found.is_in_place
            with filling(path) if is_folder else atomic_file(path) as out:
                write_results(found, records, out, layout)
        require(has_contents(path), "it wrote nothing.")
        if found.read:
            back = [(p.path, p.name) for p in found.read(path)]
            require(back == [(p.path, p.name) for p in records], "`read` gives other records.")


def check_command(command: Command | str) -> None:
    """typer accepts its parameters, and no command of speciesid's own has its name."""
    with checking(registry().commands, command) as name:
        own = typer.main.get_group(app).commands
        require(name not in own, "speciesid has a command of that name. Choose another.")
        require(re.fullmatch(r"\w[\w-]*", name), "its name must be letters, digits, _ and -.")
        plugin_command(registry().commands.get(name))


def _records(folder: Path) -> list[Prediction]:
    rules = Rules(rollup=RollUp(_TAXA), thresholds=Thresholds(confidence=0.6), top_k=2)
    rows = np.array([*(np.eye(len(_TAXA)) * 0.96 + 0.01), [0.25] * 4], np.float32)
    answers = [rules.with_candidates(rules.answer(scores, 1), scores) for scores in rows]
    records = [Prediction(**vars(answer), path=None) for answer in answers]
    records[0] = replace(
        records[0], box=Box(0.1, 0.2, 0.5, 0.5), box_confidence=0.9, captured_at=_PLACED.time
    )
    records += [Prediction(status=status, path=None) for status in ("empty", "person", "vehicle")]
    paths = [folder / "card" / f"{number} é.jpg" for number in range(len(records))]
    paths[0].parent.mkdir(exist_ok=True)
    for path, pixels in zip(paths, synthetic_pixels(len(paths), 64), strict=True):
        Image.fromarray(pixels).save(path)
    failed = Prediction(status="error", path=str(folder / "card/gone.jpg"), error="no such file")
    return [*(replace(p, path=str(path)) for p, path in zip(records, paths, strict=True)), failed]
