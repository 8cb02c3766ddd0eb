"""Results in MegaDetector's batch format 1.6, which Timelapse reads."""

import json
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from speciesid.images.box import WHOLE
from speciesid.inference.prediction import Prediction
from speciesid.reports.layout import Layout, Out


def write_megadetector(predictions: Iterable[Prediction], out: Out, layout: Layout) -> None:
    numbers: dict[str, str] = {}
    descriptions: dict[str, str] = {}
    makers: dict[str, None] = {}

    def detection(p: Prediction) -> dict[str, Any]:
        name = p.name or "unknown"
        number = numbers.setdefault(name, str(len(numbers)))
        descriptions[number] = p.common_name or name
        return {
            "category": "1",
            # With no detector, nothing may hide the photo among the empty ones.
            "conf": float(p.box_confidence or 1),
            "bbox": list(p.box or WHOLE),
            "classifications": [[number, float(p.confidence or 1)]],
        }

    out.write('{"images": [')
    comma = ""
    for path, group in groupby(predictions, key=lambda p: p.path):
        animals = list(group)
        makers[animals[0].maker] = None
        image: dict[str, Any] = {"detections": [detection(p) for p in animals if p.candidates]}
        if errors := [p.error for p in animals if p.error]:
            image = {"failure": errors[0], "detections": None}
        for photo in animals[0].photos or [path]:
            out.write(f"{comma}\n{json.dumps({'file': layout.relative(photo)} | image)}")
            comma = ","
        out.flush()
    rest = {
        "info": {"format_version": "1.6", "classifier": "; ".join(makers)},
        "detection_categories": {"1": "animal"},
        "classification_categories": {number: name for name, number in numbers.items()},
        "classification_category_descriptions": descriptions,
    }
    out.write(f"\n],{json.dumps(rest, indent=1).removeprefix('{')}\n")
