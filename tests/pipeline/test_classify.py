"""Which forward passes a photo gets, with networks whose answers are scripted."""

from dataclasses import replace

import numpy as np
import pytest

from speciesid import load
from speciesid.models.config import Thresholds
from speciesid.pipeline import Options, Pipeline
from speciesid.pipeline.classify import _Network
from speciesid.records import Observation
from support import COLOURS, ROOT, patch

SURE, UNSURE, OTHER = [0.98, 0.01, 0.01], [0.6, 0.3, 0.1], [0.005, 0.99, 0.005]


@pytest.mark.parametrize(
    ("small", "ood_score", "exit", "call", "exits"),
    [
        (SURE, 1, {}, {}, True),
        (UNSURE, 1, {}, {}, False),
        (SURE, -1, {}, {}, False),
        (SURE, 1, {"threshold": 0.99}, {}, False),
        (SURE, 1, {}, {"threshold": 0.975}, False),
        (SURE[::-1], 1, {"classes": 2}, {}, False),  # A class that was added later.
        (SURE, 1, {}, {"best": True}, False),
    ],
)
def test_the_early_exit(monkeypatch, small, ood_score, exit, call, exits):
    model = load(ROOT / "tests/stored/v2/frozen").model
    model = model.changed(
        glance=replace(model.config.glance, **{"threshold": 0.9} | exit),
        thresholds=Thresholds(familiarity=0, confidence=0.5),
        subject_size=None,
    )
    sizes = []

    def forward(self, pixels, alone):
        size = self.embedder.blueprint.size
        sizes.extend([size] * len(pixels))
        scores, ood = (small, ood_score) if size == model.config.glance.size else (OTHER, 1)
        return [(np.log(scores), ood, None)] * len(pixels)

    monkeypatch.setattr(_Network, "__call__", forward)
    pipeline = Pipeline(model, "cpu", best=call.get("best", False))
    options = Options(threshold=call.get("threshold"))
    [found] = pipeline.score([Observation(patch(COLOURS["red"], 0))], options, 1)
    # A small pass that leaves doubt counts for nothing.
    assert found.scores == pytest.approx(small if exits else OTHER, abs=1e-5)
    assert (sizes == [model.config.glance.size]) == exits
