"""Results as Darwin Core occurrences, marked as a machine's identifications."""

import csv
import re
import uuid
from collections import Counter
from collections.abc import Iterable

from speciesid.inference.prediction import Prediction
from speciesid.progress import say
from speciesid.reports.layout import Layout, Out
from speciesid.reports.review.verdicts import animal_id
from speciesid.spreadsheet import as_text
from speciesid.taxa.taxon import NOT_SCIENTIFIC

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
)
_PLACE = ("decimalLatitude", "decimalLongitude", "geodeticDatum")
_NAMESPACE = uuid.UUID("6f1f6f0e-5f0b-4d53-9a55-7d3c1c0b8a52")
_QUALIFIER = re.compile(r" (?=sensu |s\. ?(?:l|str?)\.|agg\.|complex$|group$)")


def write_darwin_core(predictions: Iterable[Prediction], out: Out, layout: Layout) -> None:
    writer = csv.writer(out)
    writer.writerow(_TERMS + (_PLACE if layout.coordinates else ()))
    counts: Counter[str] = Counter()
    copies: Counter[str] = Counter()
    for p in predictions:
        if p.name and p.rank not in NOT_SCIENTIFIC:
            counts["undated"] += not p.captured_at
            copies[animal := animal_id(p, p.path)] += 1
            identity = f"{animal} {copies[animal]}"
            datum = None if p.latitude is None else "WGS84"
            place = (p.latitude, p.longitude, datum) if layout.coordinates else ()
            writer.writerow(map(as_text, (*_terms(p, p.name, identity, layout), *place)))
        else:
            counts["unnamed"] += 1
        out.flush()
    if counts["unnamed"]:
        say(f"Left out of Darwin Core, for want of a scientific name: {counts['unnamed']:,}.")
    if counts["undated"]:
        say(f"Photos with no capture time: {counts['undated']:,}. GBIF needs their eventDate.")


def _terms(p: Prediction, name: str, identity: str, layout: Layout) -> tuple[object, ...]:
    media = " | ".join(map(layout.relative, p.photos or [p.path]))
    name, *qualifier = _QUALIFIER.split(name, maxsplit=1)
    now = [f"the population is now {p.current_name}"] if p.current_name else []
    remark = f"Machine identification that nobody has checked, with confidence {p.confidence}."
    if p.verdict:
        remark = f"Machine identification that a person has {p.verdict}."
    return (
        uuid.uuid5(_NAMESPACE, identity).urn,
        "MachineObservation",
        name,
        p.captured_at,
        p.rank,
        p.common_name,
        "; ".join(qualifier + now),
        "present",
        p.maker,
        "verified" if p.verdict else "unverified",
        " ".join(filter(None, (remark, p.reason, *p.warnings, *p.notes))),
        media,
    )
