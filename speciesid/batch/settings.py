"""What a journal compares, to tell whether its answers are those that this run would give."""

import os
import pickle
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from speciesid.models.cache import cache_key, file_sha256
from speciesid.pipeline import VIDEO_RATE, Options, Pipeline
from speciesid.plugin.registry import Catalogue, registry
from speciesid.taxonomy.checklist import Checklist
from speciesid.taxonomy.languages import ENGLISH


def run_settings(
    pipeline: Pipeline, options: Options, format: str, combine: bool, gap: float | None
) -> dict[str, Any]:
    """All that shapes the answers besides the photos, named as messages name it."""
    priors, species = {**options.priors}, None
    priors.pop("measurements", None)  # These count for each photo, as a detector's file does.
    if isinstance(checklist := priors.get("species-list"), Checklist):
        taxa = enumerate(pipeline.model.config.taxa)
        species = [*(i for i, t in taxa if t.label in checklist.labels), checklist.lacking]
        del priors["species-list"]
    detectors, detector = registry().detectors, options.detector
    detects = detector and detectors.get(detector).build
    return {
        "model": pipeline.model.digest,
        "--format": format,
        "--top-k": options.top_k,
        "--threshold": pipeline.rules(options).thresholds.confidence,
        "--quality": "best" if pipeline.best else "standard",
        "--crop": pipeline.crop,
        "--species-list": species,
        "--combine": combine,
        "--events": gap,
        "--video-rate": None if options.video_rate == VIDEO_RATE else options.video_rate,
        "--coordinates": options.coordinates and (list(options.location or ()) or True),
        "--location": _location(pipeline, options, bool(priors)),
        "--language": None if options.language == ENGLISH else options.language,
        "--prior": [_identity(registry().priors, *each) for each in sorted(priors.items())] or None,
        "--detector": _identity(detectors, str(detector), options.detector_argument)
        if detects
        else None,
    }


def _location(pipeline: Pipeline, options: Options, has_other_priors: bool) -> object:
    """A hash of the place could be undone by trying every place, so this is of what it does."""
    if not (place := options.location):
        matters = pipeline.model.config.ranges or has_other_priors
        return "none" if place is False and matters else None
    here = pipeline.ranges.at(place)
    # A plugin may read the place itself. So few digits tell of a change, and fit countless places.
    return cache_key(
        here and np.asarray(here.values).tolist(), has_other_priors and cache_key(place)[:3]
    )


def _identity(catalogue: Catalogue[Any], name: str, value: object) -> str:
    """Changes with a plugin's version or code, and with the value that it is given."""
    code = getattr(catalogue.get(name).build, "__code__", None)
    files = [Path(code.co_filename)] if code else []
    if isinstance(value, str | os.PathLike) and value and os.path.exists(value):  # noqa: PTH110
        files += [Path(value), *sorted(Path(value).rglob("*"))]
    try:
        pickled = b"" if len(files) > bool(code) else pickle.dumps(value)
    except Exception:  # Whatever cannot be compared counts as another value.
        pickled = secrets.token_bytes()
    parts = [
        catalogue.owners[name].version,
        pickled,
        *map(file_sha256, filter(Path.is_file, files)),
    ]
    return f"{name} {cache_key(parts)}"
