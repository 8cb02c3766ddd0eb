"""What a person decided on the review page, applied to the records."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath
from typing import Any, Literal, cast, get_args

from speciesid.errors import DataError
from speciesid.records import Prediction, names_of
from speciesid.spreadsheet import Table, TableFile
from speciesid.taxonomy.names import ranked
from speciesid.taxonomy.taxon import NOT_SCIENTIFIC, Rank, Taxon

_COLUMNS = {name: name for name in ("label", "verdict", "name", "common_name", "rank", "id")}

Kind = Literal["confirmed", "corrected", "discarded"]


@dataclass(frozen=True)
class Verdict:
    kind: Kind
    taxon: Taxon | None


def animal_ids(p: Prediction, position: int = 0) -> list[str]:
    """For the record's photo at `position`: the same after it is renamed, moved or given keywords,
    but not for another photo in its place. Any after the first are as version 0.3.0 had them."""
    path = (p.photos or [p.path])[position]
    # A crop of speciesid's own may move with the model. A detector's box tells animals apart.
    box = list(p.box or ()) if p.box_confidence else None
    picture = p.photo_ids[position] if p.photo_ids else p.photo_id
    identities: list[object] = [[picture, box]] if picture else []
    if p.status in ("empty", "person", "vehicle") and not p.candidates:
        identities.append([path, None])
    else:
        file = [PureWindowsPath(path or "").name, p.fingerprint] if p.fingerprint else path
        identities.append([file, box])
    # The letter keeps a spreadsheet from taking it for a number.
    return [f"a{hashlib.sha256(ascii(each).encode()).hexdigest()[:23]}" for each in identities]


def read_verdicts(path: TableFile, known: Mapping[str, Taxon]) -> dict[str, Verdict]:
    """By animal. `known` has the higher ranks of a name."""
    verdicts = {}
    for where, row in Table(path, _COLUMNS, ["verdict", "id"], expected=("path", "group")):
        kind, rank = row.get("verdict", "").lower(), row.get("rank", "unranked").lower()
        name = " ".join((row.get("name") or row.get("label", "")).split())
        is_whole = kind != "corrected" or (name and rank in get_args(Rank))
        if kind not in get_args(Kind) or "id" not in row or not is_whole:
            raise DataError(
                f"{where} needs an id, and a verdict of confirmed, discarded, or corrected with a "
                f"name and one of the ranks {', '.join(get_args(Rank))}."
            )
        taxon = known.get(name) if name else None
        if name and not taxon:
            scientific = None if rank in NOT_SCIENTIFIC or kind == "confirmed" else name
            taxon = Taxon(name, scientific, row.get("common_name") if scientific else None)
            taxon = ranked(replace(taxon, rank=cast(Rank, rank))) if kind == "corrected" else taxon
            taxon = known.get(taxon.name, taxon)
        verdicts[row["id"]] = Verdict(cast(Kind, kind), taxon)
    return verdicts


def reviewed(
    records: Iterable[Prediction], verdicts: Mapping[str, Verdict]
) -> Iterator[Prediction]:
    last_added = None
    for p in records:
        ids = (animal_ids(p, i) for i in range(len(p.photos) or 1)) if verdicts else ()
        found = next(((each[0], key) for each in ids for key in each if key in verdicts), None)
        if p.error or not found:
            yield p
        elif p.status in ("person", "vehicle") and not p.candidates and found[0] != found[1]:
            # The verdict was on the whole frame, which then counted as empty.
            yield p
            if verdicts[found[1]].kind == "corrected" and last_added != found[1]:
                frame = replace(p, box=None, box_confidence=None, detections=())
                yield _applied(verdicts[last_added := found[1]], frame)
        else:
            yield _applied(verdicts[found[1]], p)


def _applied(verdict: Verdict, p: Prediction) -> Prediction:
    if verdict.kind == "confirmed":
        # A confirmation is of one name, which a later run of predict may not give.
        if (name := verdict.taxon and verdict.taxon.name) != p.name:
            raise DataError(
                f"The corrections confirm {name} for {p.path}, but these results say "
                f"{p.name or p.status}. Run `speciesid review` on them, and download again."
            )
        return replace(p, verdict="confirmed")
    change: dict[str, Any] = names_of(verdict.taxon or Taxon("")) | {
        "confidence": None,
        "reason": None,
        "reason_code": None,
    }
    if verdict.kind == "discarded":
        change = dict.fromkeys(change) | {"status": "unknown", "reason": "Discarded in review."}
        change["reason_code"] = "discarded"
    return replace(p, **change, verdict=verdict.kind)
