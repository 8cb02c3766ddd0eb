"""A species list and measurements, as soft evidence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from speciesid.errors import SpeciesIdError
from speciesid.plugin.contracts import Measurement, Weigh
from speciesid.plugin.registry import registry
from speciesid.records import Observation, Weights
from speciesid.taxonomy.checklist import checklist_for
from speciesid.taxonomy.names import NameIndex
from speciesid.taxonomy.taxon import Taxon

# A class off the list keeps this much of its weight: lists have gaps, and vagrants turn up.
_OFF_LIST_WEIGHT = 0.1
# The weight left to a class far from a value: the ranges come from few animals, and people slip.
_LEAST_WEIGHT = 0.002


def species_list(taxa: Sequence[Taxon], species: Any) -> Weigh:
    if species is None:
        raise SpeciesIdError("This prior needs a list: give --species-list FILE.")
    checklist = checklist_for(taxa, species, registry().languages)
    listed = np.array([taxon.label in checklist.labels for taxon in taxa])
    # A likeness to other classes may be the sign of a listed species that the model lacks.
    weight = _OFF_LIST_WEIGHT + (1 - _OFF_LIST_WEIGHT) * checklist.lacking
    weights = Weights(
        values=np.where(listed, 1, weight), allowed=listed, objection="is not on the list"
    )
    return lambda observation: weights


def measurements(taxa: Sequence[Taxon], declared: Sequence[Measurement] | None) -> Weigh:
    if declared is None or isinstance(declared, str):
        raise SpeciesIdError("Give measurements by --measure or --measurements.")
    index, by_name = NameIndex(taxa), {}
    for measurement in declared:
        # A class with no known range fits any value.
        ranges = np.tile([-np.inf, np.inf], (len(taxa), 1))
        for name, ends in measurement.ranges.items():
            ranges[index.find(name)] = ends
        by_name[measurement.name] = ranges[:, 0], ranges[:, 1], measurement.tolerance

    def weigh(observation: Observation) -> Weights | None:
        if not (values := observation.measurements):
            return None
        weights, fitting, warnings = np.ones(len(taxa)), np.ones(len(taxa), bool), []
        for name, value in values.items():
            low, high, tolerance = by_name[name]
            outside = np.maximum(low - value, value - high).clip(0, 1e9)
            weights *= np.exp(-0.5 * (outside / tolerance) ** 2).clip(_LEAST_WEIGHT)
            fitting &= outside == 0
            nearest = int(np.where(np.isfinite(low), outside, np.inf).argmin())
            if not np.isfinite(low).any():
                warnings.append(f"No class of this model has a range for {name}. It was not used.")
            elif outside[nearest]:
                warnings.append(
                    f"{name}={value:g} fits no species. The nearest range is {low[nearest]:g} to "
                    f"{high[nearest]:g}, of {taxa[nearest].name}. Check it and its unit."
                )
        if not warnings and not fitting.any():
            warnings.append(f"No one species fits {' and '.join(values)} together. Check them.")
        objection = "the measurements do not fit"
        return Weights(values=weights, objection=objection, warnings=tuple(warnings))

    return weigh
