"""Answers from measurements alone, as a key gives them, for a task whose model cannot be had."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from speciesid.models.cache import cache_key
from speciesid.models.config import Architecture, BackboneConfig, ModelConfig, Preprocessing
from speciesid.models.folder import Model
from speciesid.pipeline import Options, Pipeline
from speciesid.pipeline.inputs import Group
from speciesid.pipeline.read import read
from speciesid.plugin.contracts import Task
from speciesid.records import Answer, Observation, Prediction, names_of
from speciesid.taxonomy.names import NameIndex
from speciesid.taxonomy.table import read_taxa

_NO_NETWORK = Architecture(
    backbone=BackboneConfig(name="", plugin="", weights=None),
    preprocessing=Preprocessing(size=16, mean=(0, 0, 0), std=(1, 1, 1)),
)


class Key(Pipeline):
    def __init__(self, task: Task) -> None:
        assert task.taxa
        taxa = tuple(read_taxa(task.taxa))
        note = (
            "The photo was not used. This is from the measurements alone, among "
            f"{len(taxa)} species, and others may fit them too."
        )
        config = ModelConfig(architecture=_NO_NETWORK, taxa=taxa, measurements=task.measurements)
        digest = cache_key(taxa, [(each.name, dict(each.ranges)) for each in task.measurements])
        super().__init__(Model(config, (), None, f"{task.name}-key", digest, scope=(note,)), "cpu")

    def score(
        self, observations: Iterable[Observation], options: Options, count: int
    ) -> Iterator[Observation]:
        classes = len(self.model.config.taxa)
        for each in read(observations, None):
            scores = None if each.error else np.full(classes, 1 / classes, np.float32)
            yield replace(each, photo=None, scores=scores)

    def run(
        self, groups: Iterable[Group], options: Options, count: int
    ) -> Iterator[list[Prediction]]:
        groups, everyone = list(groups), replace(options, top_k=len(self.model.config.taxa))
        for group, records in zip(groups, super().run(groups, everyone, count), strict=True):
            yield [p if p.error else self._keyed(p, group[0]) for p in records]

    def _keyed(self, p: Prediction, seen: Observation) -> Prediction:
        taxa, index = self.model.config.taxa, NameIndex(self.model.config.taxa)
        fitting = {candidate.label for candidate in p.candidates}
        for each in self.model.config.measurements:
            for name, (low, high) in each.ranges.items():
                if not low <= seen.measurements.get(each.name, low) <= high:
                    fitting -= {taxa[position].label for position in index.find(name)}
        candidates = tuple(each for each in p.candidates if each.label in fitting)
        names = ", ".join(each.name for each in candidates) or "no species"
        answer = Answer(
            status="unknown", reason=f"The measurements fit {names}.", reason_code="unsure"
        )
        if len(candidates) == 1:
            [position] = index.find(candidates[0].label)
            answer = Answer(**names_of(taxa[position]), confidence=candidates[0].probability)
        fields: dict[str, Any] = vars(answer) | {"candidates": candidates}
        return replace(p, **fields, before=None, box=None)
