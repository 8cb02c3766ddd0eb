"""The authors' photos, whose folders are numbered and not named."""

from collections.abc import Mapping
from pathlib import Path

from speciesid import Archive, DataError, DataFacts

ARCHIVE = Archive(
    url="https://raw.githubusercontent.com/czant1977/bat-identification/"
    "030795281b885b02a12e51085532a2692b9f0eeb/Rhinolophid_part_7_classes.zip",
    hash="git:86876ae843eb463f675c33ae47cf40ce3fc33e0f",
    credit="Photos: Cao et al. 2023, from the GitHub repository czant1977/bat-identification. "
    "It states no licence, so the photos may not be redistributed.",
    most_megabytes=200,
)

# In the paper's order, with its counts: Table 5 is the original photos, Table 1 adds copies.
EPITHETS = ("macrotis", "luctus", "ferrumequinum", "pearsonii", "pusillus", "sinicus", "affinis")
ORIGINAL = (120, 36, 61, 86, 128, 100, 59)
AUGMENTED = (262, 81, 143, 202, 268, 219, 143)
TEST = (59, 21, 30, 42, 62, 50, 30)
FOLDERS = tuple("1234567")

SCOPE = (
    "Scope: seven horseshoe bats of South China, in standard-angle portraits. "
    "Other things should be unknown, but a similar bat may get one of these names."
)
INFERRED = (
    "The species names are inferred from the photo counts of numbered folders, and have not "
    "been confirmed. To confirm them, train with --taxa."
)


def inspect(
    counts: Mapping[str, Mapping[str, int]], names: Mapping[str, str], source: Path
) -> DataFacts:
    labels = {label for split in counts.values() for label in split}
    if not all(label.isdecimal() for label in labels):
        epithets = {label.lower().replace("_", " ").rpartition(" ")[2] for label in labels}
        return DataFacts(notes=(SCOPE,) if epithets == set(EPITHETS) else ())
    train, test = (tuple(counts.get(s, {}).get(n, 0) for n in FOLDERS) for s in ("train", "test"))
    # Only the original counts show that no photo has an altered copy beside it.
    copies = labels == set(FOLDERS) and train != ORIGINAL
    if labels <= names.keys():
        papers = set(names.values()) == {f"Rhinolophus {epithet}" for epithet in EPITHETS}
        return DataFacts(notes=(SCOPE,) if papers else (), has_altered_copies=copies)
    if names or labels != set(FOLDERS) or train not in (ORIGINAL, AUGMENTED) or test != TEST:
        raise DataError(_cannot_name(counts, sorted(labels, key=int), source))
    return DataFacts(
        names={n: f"Rhinolophus {epithet}" for n, epithet in zip(FOLDERS, EPITHETS, strict=True)},
        notes=(INFERRED, SCOPE),
        has_altered_copies=copies,
    )


def _cannot_name(counts: Mapping[str, Mapping[str, int]], labels: list[str], source: Path) -> str:
    found = [
        f"  {label}: {counts.get('train', {}).get(label, 0)} train, "
        f"{counts.get('test', {}).get(label, 0)} test"
        for label in labels
    ]
    paper = [
        f"  R. {epithet}: {original} or {augmented} train, {test} test"
        for epithet, original, augmented, test in zip(
            EPITHETS, ORIGINAL, AUGMENTED, TEST, strict=True
        )
    ]
    return "\n".join(
        [
            f"The folders of {source} are numbered. They are named only if their counts match "
            "the paper's in its order, or --taxa names every one. Found:",
            *found,
            "The paper's Tables 5 and 1:",
            *paper,
            "Write names.csv with the header `label,scientific_name` and a row for each folder, "
            "such as `1,Rhinolophus macrotis`. Then run "
            "`speciesid finetune DATA --task bats --taxa names.csv --install bats`.",
        ]
    )
