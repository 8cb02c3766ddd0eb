"""What a head from names has besides its rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from speciesid.models.vectors import ROW_LENGTH, Floats, Labels, dot

if TYPE_CHECKING:
    from speciesid.models.head import Head

LENDING_START = 0.3
"""The likeness to an exemplar above which its genus and family gain."""
FREE_LEAD = 0.8
"""The lead in logits that taught classes may take over all others before a restraint acts."""
VOUCHING = 0.1
"""How far above an exemplar's start a photo is familiar, whatever a screen says."""


@dataclass(frozen=True)
class Exemplars:
    """What labelled photos add to a head from names: a bonus for looking like them."""

    likeness: "Head"
    """It has a row for each exemplar, which stands for some photos of one class."""
    classes: Labels
    gains: Floats
    starts: Floats
    """An exemplar's class gains so many logits for each unit of likeness above this."""
    kin: Labels
    """The number of each class's genus, and of its family."""
    lent: Floats
    """The gains for all of the nearest exemplar's genus, and for all of its family."""

    def cosines(self, features: Floats) -> Floats:
        return self.likeness.logits(features) / np.float32(ROW_LENGTH)

    def excess(self, features: Floats) -> Floats:
        return (self.cosines(features) - self.starts).clip(0)

    def bonus(self, features: Floats) -> Floats:
        cosines = self.cosines(features)
        above = (cosines.max(axis=1, keepdims=True) - np.float32(LENDING_START)).clip(0)
        nearest = self.kin[:, self.classes[cosines.argmax(axis=1)], None]
        bonus: Floats = above * np.einsum("k,knc->nc", self.lent, self.kin[:, None] == nearest)
        np.add.at(bonus.T, self.classes, (self.gains * (cosines - self.starts).clip(0)).T)
        return bonus


@dataclass(frozen=True)
class Restraint:
    """A few photos of a class fit its untaught look-alikes too. So they may make it the best
    guess, but make it sure only slowly."""

    taught: NDArray[np.bool_]
    """For each class."""
    slope: Floats
    """How much of their lead over all others counts, beyond `FREE_LEAD` and what names give."""

    def excess(self, logits: Floats, by_names: Floats) -> Floats:
        def lead(values: Floats) -> Floats:
            ours, rest = (np.logaddexp.reduce(values[:, x], 1) for x in (self.taught, ~self.taught))
            return np.asarray(ours - rest)

        excess: Floats = (lead(logits) - lead(by_names).clip(FREE_LEAD)).clip(0) * (1 - self.slope)
        return excess[:, None] * self.taught


@dataclass(frozen=True)
class Screen:
    """Vectors of texts that say what the classes have in common, and what else a photo may show."""

    own: Floats
    others: Floats

    def margin(self, features: Floats) -> Floats:
        return np.asarray(dot(features, self.own).max(1) - dot(features, self.others).max(1))
