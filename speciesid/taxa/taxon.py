"""One class of a model, and what is known of its place in the taxonomy."""

from dataclasses import dataclass
from typing import Literal

# "unranked": nobody said what the class is. "none": it is known not to be a taxon.
Rank = Literal["subspecies", "species", "genus", "family", "order", "unranked", "none"]
NOT_SCIENTIFIC = ("unranked", "none")
BROAD = ("genus", "family", "order")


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
    aliases: tuple[str, ...] = ()
    """Other names under which checklists have it."""

    @property
    def name(self) -> str:
        if self.scientific_name and self.qualifier:
            return f"{self.scientific_name} {self.qualifier}"
        return self.scientific_name or self.common_name or self.label

    def ancestor(self, rank: Rank) -> str | None:
        """The name of the species, genus or family that holds this class, or that it is."""
        if self.rank == rank:
            return self.name
        words = (
            (self.scientific_name or "").split() if self.rank in ("subspecies", "species") else []
        )
        if rank == "species":
            return " ".join(words[:2]) or None
        if rank == "genus":
            return self.genus or (words[0] if words else None)
        return self.family
