"""Where and when each species occurs, from a table made with BirdNET's Geomodel. See CREDITS.md."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from speciesid import Observation, Taxon, Weights
from speciesid_birds import avilist

TABLE = Path(__file__).with_name("ranges.npz")
DEGREES, SEASONS = 2, 6
ROWS, COLUMNS = 180 // DEGREES, 360 // DEGREES
OCCURRENCE = np.append(0, np.geomspace(0.001, 1, 13)).astype(np.float32)
"""What each level in the table stands for: the source's chance that a species occurs."""

# For a species that the table lacks. Most are rare, but any might live at this place.
_NOT_KNOWN = 0.001
# Of the weight that any other has.
_EXTINCT = 0.01
_OUT_OF_RANGE = 0.002
# Vagrants and zoo birds turn up anywhere.
_ANYWHERE, _IN_THE_WORLD = 1e-4, 1e-5
# A camera's clock may be wrong, and some birds stay behind.
_OUT_OF_SEASON = 0.1

Floats = NDArray[np.float32]


def prior(taxa: Sequence[Taxon]) -> Callable[[Observation], Weights | None]:
    """Without a place, it gives how common each class is in the world."""
    positions = avilist.positions(taxon.ancestor("species") for taxon in taxa)
    rows = np.array([-1 if position is None else position for position in positions])
    known = (rows >= 0) & ~np.isnan(_table("world")[rows])
    world = np.where(known, _table("world")[rows], 0)
    alive = np.where((rows >= 0) & _table("extinct")[rows], _EXTINCT, 1)

    @lru_cache(256)
    def weights(square: tuple[int, int] | None, season: int | None) -> Weights:
        if not square:
            return Weights(values=(world + _IN_THE_WORLD) * alive)
        seasons = _occurrence(*square)[rows]
        here = year = seasons.max(axis=1)
        if season is not None:
            here = np.maximum(seasons[:, season], _OUT_OF_SEASON * year)
        return Weights(
            values=(np.where(known, here, _NOT_KNOWN) + _ANYWHERE).clip(0, 1) * alive,
            unexpected=(known & (year < _OUT_OF_RANGE)) | (alive < 1),
            objection="is less likely at this place" + " and date" * (season is not None),
        )

    def weigh(observation: Observation) -> Weights | None:
        if not (rows >= 0).any():
            return None
        if not (place := observation.location):
            return weights(None, None)
        time = observation.metadata and observation.metadata.time
        season = (int(time[5:7]) - 1) * SEASONS // 12 if time else None
        return weights((math.floor(place[0]), math.floor(place[1])), season)

    return weigh


def _occurrence(south: int, west: int) -> Floats:
    """Species x seasons, in a square of one degree. It is a blend of the four nearest cells."""
    row, north = divmod((south + 90.5) / DEGREES - 0.5, 1)
    column, east = divmod((west + 180.5) / DEGREES - 0.5, 1)
    total = np.zeros((len(_table("world")), SEASONS), np.float32)
    for (up, high), (across, wide) in product(
        enumerate([1 - north, north]), enumerate([1 - east, east])
    ):
        species, levels = _band(min(max(int(row) + up, 0), ROWS - 1))
        total[species] += high * wide * OCCURRENCE[levels[..., (int(column) + across) % COLUMNS]]
    return total


@lru_cache(8)
def _band(row: int) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """The species along one latitude, and their levels: species x seasons x longitudes."""
    with np.load(TABLE) as table:
        return table[f"species{row}"], table[f"levels{row}"]


@cache
def _table(name: str) -> NDArray[Any]:
    with np.load(TABLE) as table:
        return np.asarray(table[name])
