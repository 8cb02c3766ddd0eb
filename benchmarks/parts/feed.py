"""How fast the pipeline could feed a GPU: its rate with an engine that takes no time."""

from unittest.mock import patch

import numpy as np

from measure import header, row, seconds_for
from parts.inputs import photos_in
from peers import stock
from speciesid import load, survey
from speciesid.engines import Embedded


class StandIn:
    """Gives every photo the features of one real close-up, of which the model is sure."""

    name, batch_size = "stand-in", 32

    def __init__(self, features):
        self._features = features

    def prepare(self, alone):
        pass

    def embed(self, pixels, alone=False):
        maps = np.ones((len(pixels), 8, 8), np.float32)
        return Embedded(np.tile(self._features, (len(pixels), 1)), maps)


def measure(inputs):
    header("Task", "Photos", "Fed, a second", "To a file", "Stock's loader")
    crops = photos_in(inputs.crops)
    for task in ("birds-525", "birds"):
        engine = StandIn(load(task).embed(crops[0]))
        for title, photos in (("small crops", crops), ("large JPEGs", photos_in(inputs.large))):
            with patch("speciesid.engines.open_engine", return_value=engine):
                model, out = load(task, device="cuda"), inputs.scratch / f"fed {task} {title}.csv"
                calls = (
                    lambda m=model, p=photos: list(m.predict_many(p)),
                    lambda m=model, p=photos, o=out: survey(m, p, o),
                    lambda p=photos: [len(batch) for batch in stock.batches(p)],
                )
                rates = [f"{len(photos) / seconds_for(call):,.0f}" for call in calls]
            row(f"`{task}`", title, *rates)
