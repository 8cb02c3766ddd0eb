"""What a person decided on the review page, applied to the records."""

import hashlib
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, get_args

from speciesid.errors import DataError
from speciesid.inference.prediction import Prediction
from speciesid.spreadsheet import read_rows
from speciesid.taxa.taxon import Rank

_COLUMNS = {name: name for name in ("label", "verdict", "name", "common_name", "rank", "id")}

Verdicts = dict[str, dict[str, Any]]


def animal_id(p: Prediction, path: str | None) -> str:
    """The same after the photo moves or is named again, but not for another photo in its place."""
    photo = [PureWindowsPath(path or "").name, p.fingerprint] if p.fingerprint else path
    # A crop of speciesid's own may move with the model. A detector's box tells animals apart.
    identity = ascii([photo, list(p.box or ()) if p.box_confidence else None])
    # The letter keeps a spreadsheet from taking it for a number.
    return f"a{hashlib.sha256(identity.encode()).hexdigest()[:23]}"


def read_verdicts(path: Path) -> Verdicts:
    """By animal, the fields of its record that change."""
    verdicts: Verdicts = {}
    for where, row in read_rows(path, _COLUMNS, ["verdict", "id"]):
        verdict, rank = row.get("verdict", "").lower(), row.get("rank", "unranked").lower()
        change: dict[str, Any] = {"verdict": verdict}
        if verdict in ("corrected", "discarded"):
            change |= dict.fromkeys(("name", "common_name", "current_name", "rank", "confidence"))
            change |= {"status": "unknown", "reason": "Discarded in review."}
        name = row.get("name") or row.get("label")
        if verdict == "corrected" and name and rank in get_args(Rank):
            change |= {"status": "identified", "reason": None, "name": name, "rank": rank}
            change["common_name"] = row.get("common_name")
        elif verdict not in ("confirmed", "discarded") or "id" not in row:
            raise DataError(
                f"{where} needs an id, and a verdict of confirmed, discarded, or corrected with a "
                f"name and one of the ranks {', '.join(get_args(Rank))}."
            )
        # A confirmation is of one name, which a later run of predict may not give.
        verdicts[row.get("id", "")] = change | ({"name": name} if verdict == "confirmed" else {})
    return verdicts


def reviewed(p: Prediction, verdicts: Verdicts) -> Prediction:
    changes = (verdicts.get(animal_id(p, path)) for path in p.photos or [p.path])
    if p.error or not (change := next(filter(None, changes), None)):
        return p
    if change["verdict"] == "confirmed" and change["name"] != p.name:
        raise DataError(
            f"The corrections confirm {change['name']} for {p.path}, but these results say "
            f"{p.name or 'unknown'}. Run `speciesid review` on them, and download again."
        )
    return replace(p, **change)
