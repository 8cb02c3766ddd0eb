"""What a person decided in review, applied to the records. docs/app.md has the format."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, cast, get_args

from speciesid.errors import DataError, some
from speciesid.formats.names import Names
from speciesid.progress import log
from speciesid.records import Prediction, animal_ids, names_of
from speciesid.spreadsheet import Table, TableFile
from speciesid.taxonomy.names import is_no_name, name_key, ranked
from speciesid.taxonomy.taxon import NOT_SCIENTIFIC, Rank, Taxon

FILE_NAME = "corrections.csv"
BOX = ("box_x", "box_y", "box_width", "box_height")
_SAID = ("path", "label", "group", "verdict", "name", "common_name", "rank", "id")
COLUMNS = (*_SAID, "photo_id", *BOX, "reviewed_at")
Kind = Literal["confirmed", "corrected", "discarded"]
Row = dict[str, str]
"""A verdict as a table and the page have it: the filled cells by column."""


@dataclass(frozen=True)
class Verdict:
    taxon: Taxon | None
    """What the photo shows. None discards it."""
    row: Row
    order: int

    def __str__(self) -> str:
        return self.taxon.name if self.taxon else "discarded"


def read_rows(path: TableFile, columns: Sequence[str] = COLUMNS) -> Iterator[Row]:
    for where, row in Table(path, {name: name for name in columns}, ["verdict", "id"]):
        kind, rank = row.get("verdict", "").lower(), row.get("rank", "unranked").lower()
        is_whole = kind == "discarded" or (
            row.keys() & {"name", "label"} and rank in get_args(Rank)
        )
        if kind not in get_args(Kind) or "id" not in row or not is_whole:
            raise DataError(
                f"{where} needs an id, and a verdict of discarded, or confirmed or corrected with "
                f"a name and one of the ranks {', '.join(get_args(Rank))}."
            )
        yield row | {"verdict": kind} | ({"rank": rank} if "rank" in row else {})


class Verdicts:
    """Where rows disagree about an animal, the last holds."""

    def __init__(self, rows: Iterable[Row], names: Names) -> None:
        self._by_id: dict[str, list[Verdict]] = defaultdict(list)
        self._used: set[str] = set()
        self._conflicts: dict[str, str] = {}
        spellings: dict[str, Taxon] = {}
        for order, row in enumerate(rows):
            if taxon := _taxon_in(row, names):
                taxon = spellings.setdefault(name_key(taxon.name), taxon)
            self._by_id[row["id"]].append(Verdict(taxon, row, order))

    def on(self, ids: Sequence[str], path: str | None) -> Verdict | None:
        found = sorted((v for i in ids for v in self._by_id.get(i, ())), key=lambda v: v.order)
        self._used.update(verdict.row["id"] for verdict in found)
        if len(said := dict.fromkeys(map(str, reversed(found)))) > 1:
            self._conflicts[ids[0]] = f"{path} ({', not '.join(said)})"
        return found[-1] if found else None

    @property
    def leftovers(self) -> list[Row]:
        """Those that `on` has not given."""
        return [each[-1].row for i, each in self._by_id.items() if i not in self._used]

    def report(self) -> None:
        if conflicts := self._conflicts.values():
            log.warning(
                f"Verdicts disagree on {len(conflicts):,} photos, and the last given holds: "
                f"{some(conflicts, 30)}."
            )
        if left := dict.fromkeys(row.get("path", row["id"]) for row in self.leftovers):
            log.warning(f"Verdicts on none of these photos ({len(left):,}): {some(left, 10)}.")

    def applied(self, records: Iterable[Prediction]) -> Iterator[Prediction]:
        last_added = None
        for p in records:
            positions = range(len(p.photos) or 1) if self._by_id and not p.error else ()
            ids = [i for position in positions for i in animal_ids(p, position)]
            if not (verdict := self.on(ids, p.path)):
                yield p
            elif is_detected_other(p) and (frame := verdict.row["id"]) != ids[0]:
                # In 0.3.0, the verdict was on the whole frame, which then counted as empty.
                yield p
                if verdict.taxon and last_added != frame:
                    last_added = frame
                    yield _applied(
                        verdict, replace(p, box=None, box_confidence=None, detections=())
                    )
            else:
                yield _applied(verdict, p)


def is_detected_other(p: Prediction) -> bool:
    return p.status in ("person", "vehicle") and not p.candidates


def _taxon_in(row: Row, names: Names) -> Taxon | None:
    name, rank = " ".join(row.get("name", row.get("label", "")).split()), row.get("rank")
    # Earlier pages took "unknown" for a species. Such a row still withdraws the model's name.
    if row["verdict"] == "discarded" or (is_no_name(name) and name not in names.of_model):
        return None
    if rank in NOT_SCIENTIFIC:  # The person chose a plain label.
        return names.of_model.get(name) or Taxon(name, rank=cast(Rank, rank))
    if known := names.find(name):
        return known
    stated = Taxon(name, name, row.get("common_name"), cast(Rank, rank)) if rank else Taxon(name)
    return names.find((taxon := ranked(stated)).name) or taxon


def _applied(verdict: Verdict, p: Prediction) -> Prediction:
    """A verdict is a name, so it confirms one run's answer and corrects another's."""
    taxon = verdict.taxon
    if taxon and (taxon.name == p.name or (not p.name and taxon.not_wildlife == p.status)):
        return replace(p, verdict=p.verdict or "confirmed")
    change: dict[str, Any] = names_of(taxon or Taxon(""))
    change |= {"confidence": None, "reason": None, "reason_code": None, "verdict": "corrected"}
    if not taxon:
        change = dict.fromkeys(change) | {"status": "unknown", "reason": "Discarded in review."}
        change["reason_code"] = change["verdict"] = "discarded"
    return replace(p, **change, out_of_range=False, before=None)
