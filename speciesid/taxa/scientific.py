"""Scientific names as people write them: with authors, a subgenus or a qualifier."""

import re
from dataclasses import replace

from speciesid.taxa.taxon import Rank, Taxon

_PARTICLES = r"(?:d[aeiu]|de[lnr]|della|l[ae]|te[nr]|v[ao]n|zur?)"
_EPITHET = rf"(?!(?:spp?|ssp|subsp|var|cf|aff|sensu|agg|complex|group|{_PARTICLES})\b)[a-z][a-z-]+"
_AUTHOR = rf"(?: \(?(?:{_PARTICLES} |d')*[^\W\da-z].*)?"
QUALIFIER = re.compile(r" (?=sensu |s\. ?(?:l|str?)\.|agg\.|complex$|group$)")
_NAME = re.compile(
    rf"(?P<first>[A-Z][a-z]+)(?:(?P<open> spp?\.?)|(?: \([A-Z][a-z]+\))? (?P<species>{_EPITHET})"
    rf"(?:{_AUTHOR}(?= (?:ssp|subsp)\.))?(?: (?:(?:ssp|subsp)\.? )?(?P<subspecies>{_EPITHET}))?)?"
    rf"{_AUTHOR}"
)
_NOT_ONE_TAXON = re.compile(r"\s[xX\u00d7]\s|/| (?:var|cf|aff)\. ")
# Endings that the codes of nomenclature reserve for a rank.
_ENDINGS: dict[Rank, tuple[str, ...]] = {"family": ("idae", "aceae"), "order": ("iformes", "ales")}
_CERTAIN = re.compile(r"[A-Z][a-z]+(idae|aceae)|.+ \([^\d()]+, (1[789]|20)\d\d\)")


def parse_name(text: str) -> tuple[str, Rank]:
    """The name without its author, and the rank that its form shows."""
    text = " ".join(text.replace("_", " ").split())
    if re.fullmatch(r"[A-Za-z]+( [A-Za-z-]+)?", text):
        text = text.capitalize()
    if _NOT_ONE_TAXON.search(text) or not (match := _NAME.fullmatch(text)):
        return text, "unranked"
    name = " ".join(filter(None, match.group("first", "species", "subspecies")))
    if match["species"]:
        return name, "subspecies" if match["subspecies"] else "species"
    rank = next((rank for rank, ends in _ENDINGS.items() if name.endswith(ends)), None)
    return name, rank or ("genus" if match["open"] else "unranked")


def ranked(taxon: Taxon) -> Taxon:
    """With a plain scientific name, and the rank that it shows if none is given."""
    text = taxon.scientific_name or (taxon.label if _CERTAIN.fullmatch(taxon.label) else None)
    if not text or taxon.rank == "none" or taxon.not_wildlife in ("empty", "vehicle"):
        return taxon
    text, *qualifier = QUALIFIER.split(text, maxsplit=1)
    name, rank = parse_name(text)
    if rank == "unranked":  # A lone word may be a genus, or any rank above.
        rank = next((r for r in ("genus", "family", "order") if getattr(taxon, r) == name), rank)
    return replace(
        taxon,
        scientific_name=name,
        rank=rank if taxon.rank == "unranked" else taxon.rank,
        qualifier=taxon.qualifier or next(iter(qualifier), None),
    )
