"""One class of a model, and what is known of its place in the taxonomy."""

from dataclasses import dataclass
from typing import Literal

# "unranked": nobody said what the class is. "none": it is known not to be a taxon.
Rank = Literal["subspecies", "species", "genus", "family", "order", "unranked", "none"]


@dataclass(frozen=True)
class Taxon:
    label: str
    """The class as the training data spelled it."""
    scientific_name: str | None = None
    common_name: str | None = None
    rank: Rank = "unranked"
    genus: str | None = None
    family: str | None = None
    order: str | None = None
    qualifier: str | None = None
    """Follows the scientific name, such as "sensu lato"."""
    current_name: str | None = None
    """What the photographed population is called since a split."""
    basis: str | None = None
    """How the label was tied to the taxon, such as "model-labelled"."""
    note: str | None = None

    @property
    def name(self) -> str:
        if self.scientific_name and self.qualifier:
            return f"{self.scientific_name} {self.qualifier}"
        return self.scientific_name or self.common_name or self.label
