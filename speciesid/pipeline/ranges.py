"""The prior of where each species lives, and the place that it is asked about."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from speciesid.errors import SpeciesIdError
from speciesid.media.metadata import Metadata
from speciesid.models.config import ModelConfig, Ranges
from speciesid.pipeline.priors import build_priors, weights_of
from speciesid.plugin.contracts import Weigh
from speciesid.plugin.registry import registry
from speciesid.records import Observation, Weights

Place = tuple[float, float]
Location = str | Sequence[float] | Literal[False] | None
"""A latitude and longitude, None for each photo's own, or False for none at all."""

_DEGREES = r"([-+]?\d+(?:\.\d*)?|[-+]?\.\d+)\s*°?\s*"
_PLACE = re.compile(rf"\(?\s*{_DEGREES}([NS]?)(?:\s*[,;]\s*|\s+){_DEGREES}([EW]?)\s*\)?")


def checked_location(location: Location) -> Place | Literal[False] | None:
    if location is None or location is False:
        return location
    with suppress(TypeError, ValueError):
        if not isinstance(location, str):
            latitude, longitude = map(float, location)
        elif match := _PLACE.fullmatch(location.strip().upper().replace("\u2212", "-")):
            latitude, longitude = _signed(*match.group(1, 2)), _signed(*match.group(3, 4))
        else:
            raise ValueError(location)
        if abs(latitude) <= 90 and abs(longitude) <= 180:
            return latitude, longitude
    raise SpeciesIdError(
        "A location is LAT,LON in degrees with a decimal point, such as 53.5,9 or -33.9,18.4. "
        "The latitude comes first, from -90 to 90, and the longitude is from -180 to 180."
    )


def _signed(number: str, side: str) -> float:
    if side and float(number) < 0:
        raise ValueError("it has both a sign and a side")
    return -float(number) if side in ("S", "W") else float(number)


def located(
    observations: Iterable[Observation], location: Place | Literal[False] | None
) -> Iterator[Observation]:
    for each in observations:
        place, own = location or None, each.metadata or Metadata()
        if location is None and own.latitude is not None and own.longitude is not None:
            place = own.latitude, own.longitude
        yield replace(each, location=place) if place else each


class RangePrior:
    """The model's own, or else the first that a plugin has for its classes. Built when needed."""

    def __init__(self, config: ModelConfig) -> None:
        self._config = config

    @cached_property
    def _found(self) -> tuple[Ranges, Weigh, Weights] | None:
        offered = (Ranges(prior=p.name) for p in registry().priors.items.values() if p.is_range)
        for ranges in [self._config.ranges] if self._config.ranges else offered:
            [weigh] = build_priors(self._config.taxa, {ranges.prior: None}).values()
            if world := weights_of(self._nowhere, ranges.prior, weigh):
                return ranges, weigh, world
        return None

    @property
    def _nowhere(self) -> Observation:
        count = len(self._config.taxa)
        return Observation(b"", scores=np.full(count, 1 / count, np.float32), metadata=Metadata())

    def at(self, place: Place | None, metadata: Metadata | None = None) -> Weights | None:
        """How often each class is seen there, or in the whole world."""
        if not self._found:
            return None
        ranges, weigh, _ = self._found
        asked = replace(self._nowhere, location=place, metadata=metadata or Metadata())
        return weights_of(asked, ranges.prior, weigh)

    def __call__(self, observation: Observation) -> Weights | None:
        """The scores hold how common each class is in the world, which the place replaces."""
        if not observation.location or not self._found:
            return None
        ranges, _, world = self._found
        if not (here := self.at(observation.location, observation.metadata)):
            return None
        values = np.power(here.values, ranges.here) / np.power(world.values, ranges.world)
        return replace(here, values=values)
