"""Results as Darwin Core occurrences, marked as a machine's identifications."""

import csv
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import PureWindowsPath
from typing import TextIO

from speciesid.errors import SpeciesIdError
from speciesid.plugin.contracts import Layout
from speciesid.progress import log
from speciesid.records import Prediction, animal_ids
from speciesid.spreadsheet import as_text
from speciesid.taxonomy.names import QUALIFIER
from speciesid.taxonomy.taxon import LINEAGE, NOT_SCIENTIFIC, Taxon

_TERMS = (
    "occurrenceID",
    "basisOfRecord",
    "scientificName",
    "eventDate",
    "taxonRank",
    "vernacularName",
    "taxonRemarks",
    "occurrenceStatus",
    "identifiedBy",
    "identificationVerificationStatus",
    "identificationRemarks",
    "associatedMedia",
    *("kingdom", "phylum", "class", "order", "family", "genus"),
    "eventID",
    "individualCount",
)
_PLACE = ("decimalLatitude", "decimalLongitude", "geodeticDatum")
_NAMESPACE = uuid.UUID("6f1f6f0e-5f0b-4d53-9a55-7d3c1c0b8a52")
_CAMERA_FOLDER = re.compile(r"DCIM|\d{3}(CANON|NIKON|MSDCF|OLYMP|_FUJI|_PANA|APPLE|MEDIA|RECNX)")


def check_names(taxa: Sequence[Taxon]) -> None:
    if not any(taxon.scientific_name for taxon in taxa):
        raise SpeciesIdError(
            "Darwin Core needs scientific names, and this model has only labels. "
            "Give `speciesid finetune` a taxon table with --taxa."
        )


def write_darwin_core(predictions: Iterable[Prediction], out: TextIO, layout: Layout) -> None:
    writer = csv.writer(out)
    writer.writerow(_TERMS + (_PLACE if layout.coordinates else ()))
    counts: Counter[str] = Counter()
    copies: Counter[str] = Counter()
    for p in predictions:
        if p.status != "identified":
            counts["not identified"] += 1
        elif p.name and (p.scientific_name or p.rank not in NOT_SCIENTIFIC) and p.rank != "none":
            counts["undated"] += not p.captured_at
            counts["no kingdom"] += not p.kingdom
            copies[animal := animal_ids(p)[0]] += 1
            identity = f"{animal} {copies[animal]}"
            datum = None if p.latitude is None else "WGS84"
            place = (p.latitude, p.longitude, datum) if layout.coordinates else ()
            writer.writerow(map(as_text, (*_terms(p, p.name, identity, layout), *place)))
        else:
            counts["unnamed"] += 1
    if counts["not identified"]:
        log.warning(
            f"Left out of Darwin Core as no identified wildlife: {counts['not identified']:,}."
        )
    if counts["no kingdom"]:
        log.warning(
            f"Rows with no kingdom: {counts['no kingdom']:,}. A taxon table's column gives it."
        )
    if counts["unnamed"]:
        log.warning(
            f"Left out of Darwin Core, for want of a scientific name: {counts['unnamed']:,}."
        )
    if counts["undated"]:
        log.warning(
            f"Rows with no capture time: {counts['undated']:,}. GBIF needs their eventDate."
        )


def _terms(p: Prediction, name: str, identity: str, layout: Layout) -> tuple[object, ...]:
    paths = p.seen_in
    media = " | ".join(layout.relative(x) if layout.is_root_given else _on_card(x) for x in paths)
    remarks = " ".join(filter(None, (p.reason, *p.warnings, *p.notes)))
    for path in paths:  # Warnings of version 0.3.0 hold whole paths.
        remarks = remarks.replace(path, _on_card(path))
    name, *qualifier = QUALIFIER.split(name, maxsplit=1)
    now = [f"the population is now {p.current_name}"] if p.current_name else []
    remark = f"Machine identification that nobody has checked, with confidence {p.confidence}."
    if p.verdict:
        remark = f"Machine identification that a person has {p.verdict}."
    return (
        uuid.uuid5(_NAMESPACE, identity).urn,
        "MachineObservation",
        name,
        "/".join(dict.fromkeys(filter(None, (p.event_start, p.event_end)))) or p.captured_at,
        None if p.rank == "unranked" else p.rank,
        p.common_name,
        "; ".join(qualifier + now),
        "present",
        p.maker,
        "verified" if p.verdict else "unverified",
        f"{remark} {remarks}".strip(),
        media,
        *(getattr(p, field) for field in LINEAGE),
        p.event_id,
        p.individual_count,
    )


def _on_card(path: str) -> str:
    """The file's name and the camera's own folders. Any other folder may name a site."""
    name, *folders = reversed(PureWindowsPath(path).parts)
    return "/".join(reversed([name, *takewhile(_CAMERA_FOLDER.fullmatch, folders)]))
