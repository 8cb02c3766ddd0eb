"""One class of a model, and what is known of its place in the taxonomy."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

# "unranked": nobody said what the class is. "none": it is known not to be a taxon.
Rank = Literal["subspecies", "species", "genus", "family", "order", "unranked", "none"]
NOT_SCIENTIFIC = ("unranked", "none")
BROAD: tuple[Rank, ...] = ("genus", "family", "order")
LINEAGE = ("kingdom", "phylum", "class_name", "order", "family", "genus")
"""The fields of a taxon, and of an answer, that hold its higher ranks."""

DECLINED = "declined"
"""The `basis` of a class of photos that a model is to give no name."""

NotWildlife = Literal["empty", "person", "vehicle"]
_NOT_WILDLIFE: dict[NotWildlife, str] = {
    "empty": r"(empty|blank)s?( frames?| images?)?|empties|nothing|no animals?|false triggers?",
    "person": r"(person|human)s?|people|homo( sapiens.*)?",
    "vehicle": r"(vehicle|car|truck)s?",
}
_ANY_START = re.compile(rf"[\W\d_]*(no|false|{'|'.join(_NOT_WILDLIFE.values())})", re.IGNORECASE)


def not_wildlife(*names: str | None) -> NotWildlife | None:
    """What a class or a detector's category is, if its name says that it is no wild animal."""
    for name in filter(None, names):
        words = " ".join(re.findall(r"[^\W\d_]+", name.partition("(")[0].casefold()))
        for kind, pattern in _NOT_WILDLIFE.items():
            if re.fullmatch(pattern, words):
                return kind
    return None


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
    includes: tuple[str, ...] = ()
    """Other species that its photos may show, such as those split from it. For species lists."""
    kingdom: str | None = None
    phylum: str | None = None
    class_name: str | None = None
    family_common_name: str | None = None

    @property
    def name(self) -> str:
        if self.scientific_name and self.qualifier:
            return f"{self.scientific_name} {self.qualifier}"
        return self.scientific_name or self.common_name or self.label

    def ancestor(self, rank: Rank) -> str | None:
        """The name of the species, genus, family or order that holds this class, or that it is."""
        if self.rank == rank:
            return self.name
        words = (
            (self.scientific_name or "").split() if self.rank in ("subspecies", "species") else []
        )
        if rank == "species":
            return " ".join(words[:2]) or None
        if rank == "genus":
            return self.genus or (words[0] if words else None)
        return self.order if rank == "order" else self.family

    def lineage(self) -> dict[str, Any]:
        stated = {field: getattr(self, field) for field in LINEAGE}
        return stated | {rank: self.ancestor(rank) for rank in BROAD}

    def above(self, rank: Rank) -> "Taxon | None":
        """The species, genus or family that holds this class, as a taxon of its own."""
        if not (name := self.ancestor(rank)):
            return None
        lineage: dict[str, Any] = self.lineage() | ({"genus": None} if rank == "family" else {})
        common = self.family_common_name if rank == "family" else None
        return Taxon(name, name, common, rank, **lineage)

    @property
    def not_wildlife(self) -> NotWildlife | None:
        if self.scientific_name and self.rank not in NOT_SCIENTIFIC:
            # Every class is asked, and few names start as one of those does.
            may_be = _ANY_START.match(self.scientific_name)
            return not_wildlife(self.scientific_name) if may_be else None
        return not_wildlife(self.label, self.common_name, self.scientific_name)


def taxa_by_name(classes: Sequence[Taxon]) -> dict[str, Taxon]:
    """Every taxon that a model of these classes can answer with."""
    above = (taxon.above(rank) for taxon in classes for rank in ("family", "genus", "species"))
    return {taxon.name: taxon for taxon in (*above, *reversed(classes)) if taxon}
