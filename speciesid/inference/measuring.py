"""Measurements as soft evidence: they weigh the classes, and rule none out."""

from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np
from numpy.typing import NDArray

from speciesid.errors import DataError, did_you_mean
from speciesid.extend.contracts import Measurement
from speciesid.observations.sheet import number
from speciesid.spreadsheet import EMPTY
from speciesid.store.classifier import Floats
from speciesid.taxa.names import NameIndex
from speciesid.taxa.taxon import Taxon

# The weight left to a class far from a value: the ranges come from few animals, and people slip.
_LEAST_WEIGHT = 0.002


class Measuring:
    def __init__(self, declared: Sequence[Measurement], taxa: Sequence[Taxon]) -> None:
        self._taxa = taxa
        self._tolerances = {measurement.name: measurement.tolerance for measurement in declared}
        self._ranges: dict[str, NDArray[np.float64]] = {}
        for measurement in declared:
            index = NameIndex(taxa)
            # A class with no known range fits any value.
            ranges = self._ranges[measurement.name] = np.tile([-np.inf, np.inf], (len(taxa), 1))
            for name, ends in measurement.ranges.items():
                ranges[index.find(name)] = ends

    def checked(self, values: Mapping[str, object]) -> dict[str, float]:
        for name in values:
            if name not in self._ranges:
                known = ", ".join(self._ranges) or "none"
                hint = did_you_mean(name, self._ranges)
                raise DataError(f"This model has no measurement {name!r}.{hint} It has: {known}.")
        given = {
            name: value for name, value in values.items() if str(value) not in {"None", *EMPTY}
        }
        return {name: number(value, name) for name, value in given.items()}

    def agreed(self, rows: Sequence[Mapping[str, float]]) -> tuple[dict[str, float], list[str]]:
        """One individual's median values, without those that differ too much to be its own."""
        values, warnings = {}, []
        for name, tolerance in self._tolerances.items():
            taken = [row[name] for row in rows if name in row]
            if taken and max(taken) - min(taken) > 2 * tolerance:
                warnings.append(
                    f"{name} runs from {min(taken):g} to {max(taken):g}, and was not used."
                )
            elif taken:
                values[name] = median(taken)
        return values, warnings

    @staticmethod
    def conflict(weights: NDArray[np.float64], scores: Floats, name: str) -> list[str]:
        if weights[scores.argmax()] < weights.max():
            return [f"The photo alone says {name}, which the measurements do not fit."]
        return []

    def weigh(self, values: Mapping[str, float]) -> tuple[NDArray[np.float64], list[str]]:
        """A weight for each class, and what the observer should check."""
        weights, warnings = np.ones(len(self._taxa)), []
        fitting = np.ones(len(self._taxa), bool)
        for name, value in values.items():
            low, high = self._ranges[name].T
            outside = np.maximum(low - value, value - high).clip(0, 1e9)
            weights *= np.exp(-0.5 * (outside / self._tolerances[name]) ** 2).clip(_LEAST_WEIGHT)
            fitting &= outside == 0
            nearest = int(np.where(np.isfinite(low), outside, np.inf).argmin())
            if not np.isfinite(low).any():
                warnings.append(f"No class of this model has a range for {name}. It was not used.")
            elif outside[nearest]:
                warnings.append(
                    f"{name}={value:g} fits no species. The nearest range is {low[nearest]:g} to "
                    f"{high[nearest]:g}, of {self._taxa[nearest].name}. Check it and its unit."
                )
        if not warnings and not fitting.any():
            warnings.append(f"No one species fits {' and '.join(values)} together. Check them.")
        return weights, warnings
