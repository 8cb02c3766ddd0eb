"""Results as Darwin Core occurrences, marked as a machine's unverified identifications."""

import csv
import re
import uuid
from collections import Counter
from collections.abc import Iterable

from speciesid.inference.prediction import Prediction
from speciesid.progress import say
from speciesid.reports.layout import Layout, Out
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
    for p in predictions:
        if p.name and p.rank not in NOT_SCIENTIFIC:
            counts["undated"] += not p.captured_at
            datum = None if p.latitude is None else "WGS84"
            place = (p.latitude, p.longitude, datum) if layout.coordinates else ()
            writer.writerow(map(as_text, (*_terms(p, p.name, layout), *place)))
        else:
            counts["unnamed"] += 1
        out.flush()
    if counts["unnamed"]:
        say(f"Left out of Darwin Core, for want of a scientific name: {counts['unnamed']:,}.")
    if counts["undated"]:
        say(f"Photos with no capture time: {counts['undated']:,}. GBIF needs their eventDate.")


def _terms(p: Prediction, name: str, layout: Layout) -> tuple[object, ...]:
    media = " | ".join(map(layout.relative, p.photos or [p.path]))
    # A crop of speciesid's own may move with the model. A detector's box tells animals apart.
    identity = ascii([media, p.captured_at, list(p.box or ()) if p.box_confidence else None])
    name, *qualifier = _QUALIFIER.split(name, maxsplit=1)
    now = [f"the population is now {p.current_name}"] if p.current_name else []
    remark = f"Machine identification that nobody has checked, with confidence {p.confidence}."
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
        "unverified",
        " ".join(filter(None, (remark, p.reason, *p.warnings, *p.notes))),
        media,
    )
