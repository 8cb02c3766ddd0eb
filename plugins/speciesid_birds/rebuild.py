"""Makes the birds model, and with it the tables that it rests on."""

from pathlib import Path

from speciesid import SpeciesIdError, from_names
from speciesid_birds import avilist

_PROMPTS = (
    "{common} {scientific} bird in the wild, stock photo",
    "{common}",
    "{common} - {scientific}",
)
# The rough centre of where each set of photos was taken.
FIELD = {
    "world/germany": (53.5, 9),
    "world/denmark": (56, 10),
    "world/nepal": (27.7, 85.3),
    "field-dev/listed": (20, 77),
    "field-dev/unlisted": (20, 77),
}
_CREDIT = (
    "Names: AviList Core Team 2025, doi 10.2173/avilist.v2025, CC BY 4.0. How common each species "
    "is: powered by BirdNET, from its Geomodel (Kahl et al.), CC BY-SA 4.0. That licence covers "
    "this model too, and BirdNET's terms forbid its use for poaching or any military purpose. "
    "Photos of 484 species: BIRDS 525 SPECIES by G. Piosenka, reported as CC0, though the photos "
    "came from web searches. Field photos, which set only the weights of the terms and the "
    "thresholds: MusicMemory/Ornithology, magnify/bird-quiz and anishmjn3/Birds-of-Nepal on "
    "GitHub, and eBird photos from the '25 Indian bird species' set."
)


def rebuild(data: Path, out: Path, backbone: str, tables: bool, overwrite: bool) -> None:
    sources = ["birds525", *FIELD, *(["avilist-2025.csv", "names", "ranges"] if tables else [])]
    if missing := [name for name in sources if not (data / name).exists()]:
        raise SpeciesIdError(f"{data} lacks {', '.join(missing)}.")
    if tables:
        from speciesid_birds.tables import write_tables

        write_tables(data)
    from_names(
        avilist.species(),
        out,
        backbone=backbone,
        prompts=_PROMPTS,
        group="a bird",
        ranges="bird-ranges",
        field={data / name: place for name, place in FIELD.items()},
        photos=data / "birds525",
        task="birds-525",
        credit=_CREDIT,
        overwrite=overwrite,
    )
