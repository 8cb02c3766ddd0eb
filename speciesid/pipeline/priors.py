"""Stage 4: weights for the classes, from what is known besides the picture."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from speciesid.errors import SpeciesIdError, blaming
from speciesid.plugin.contracts import Weigh
from speciesid.plugin.registry import registry
from speciesid.records import Observation, Weights
from speciesid.taxonomy.taxon import Taxon


def checked_priors(values: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(values, Mapping) or not all(isinstance(name, str) for name in values):
        raise SpeciesIdError('Give priors as values by name, such as {"night": None}.')
    return dict(values)


def build_priors(taxa: Sequence[Taxon], values: Mapping[str, Any]) -> dict[str, Weigh]:
    built = {}
    for name, value in values.items():
        with blaming("prior", name):
            built[name] = registry().priors.get(name).build(taxa, value)
    return built


def priors(
    observations: Iterable[Observation], built: Mapping[str, Weigh]
) -> Iterator[Observation]:
    """The scores stay as they are, so that a record can also tell what the photo alone says."""
    for each in observations:
        found = (weights_of(each, name, weigh) for name, weigh in built.items())
        yield each if each.scores is None else replace(each, weights=tuple(filter(None, found)))


def weights_of(observation: Observation, name: str, weigh: Weigh) -> Weights | None:
    assert observation.scores is not None
    observation.scores.flags.writeable = False
    with blaming("prior", name):
        if (found := weigh(observation)) is None:
            return None
        if not isinstance(found, Weights):
            found = Weights(values=found, objection=f"the prior {name!r} weighs against")
        if isinstance(found.values, Mapping) or isinstance(found.warnings, str):
            raise TypeError("it needs a list of weights in the order of the taxa, and of warnings")
        values, shape = np.asarray(found.values, float), observation.scores.shape
        allowed = None if found.allowed is None else np.asarray(found.allowed, bool)
        if values.shape != shape:
            raise ValueError(
                f"it must give {shape[0]} weights, one for each class, not {values.size}"
            )
        if not 0 <= values.min() <= values.max() < np.inf or not values.any():
            raise ValueError("its weights must be numbers from 0 up, and not all 0")
        if allowed is not None and (allowed.shape != shape or not allowed.any()):
            raise ValueError(f"`allowed` needs {shape[0]} values, of which one is true")
        if found.unexpected is not None and np.shape(found.unexpected) != shape:
            raise ValueError(f"`unexpected` needs {shape[0]} values")
        # A weight of 0 rules a class out. Without `allowed`, a clear photo of it would be renamed.
        if allowed is None and not values.all():
            allowed = values > 0
        return replace(found, values=values, allowed=allowed)
