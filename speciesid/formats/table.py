"""Predictions as a table for people to read. Nothing is cut short, so every path can be copied."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.cells import cell_len

from speciesid.media.box import WHOLE
from speciesid.plugin.contracts import Layout
from speciesid.progress import printable
from speciesid.records import Answer, Candidate, Prediction, share
from speciesid.taxonomy.taxon import Rank

_HEADER = [
    "Photo",
    "Name",
    "Now",
    "Common name",
    "Rank",
    "Confidence",
    "Best guess",
    "Before",
    "Event",
    "Count",
    "Box",
    "Place",
    "Remarks",
]
_RANK_WORDS: dict[Rank | None, str] = {"none": "not a taxon", "unranked": ""}
# Columns are aligned over this many rows, and then the header comes again.
_ROWS_A_PAGE = 1000


def write_table(predictions: Iterable[Prediction], out: TextIO, layout: Layout) -> None:
    rows: list[list[str]] = []
    footer: dict[str, None] = {}
    try:
        for prediction in predictions:
            footer |= dict.fromkeys(f"Note: {note}" for note in prediction.notes)
            footer[f"By {prediction.maker}"] = None
            if len(rows) >= _ROWS_A_PAGE:
                out.write(format_table(_HEADER, rows))
                rows.clear()
            rows += _rows(prediction, layout.top_k)
    finally:  # After Ctrl-C, the photos already named are still shown.
        if rows:
            out.write(format_table(_HEADER, rows))
            out.write("".join(f"{printable(line)}\n" for line in footer))


def _rows(p: Prediction, top_k: int) -> Iterator[list[str]]:
    photo = (p.path or "") + (f" and {more} more" if (more := len(p.seen_in) - 1) > 0 else "")
    photo += "" if p.frame_seconds is None else f" at {p.frame_seconds:g} s"
    if p.error:
        yield [photo, *[""] * 11, f"Error: {p.error}"]
        return
    before = f"{p.before.name or 'unknown'} {_share(p.before.confidence)}" if p.before else ""
    box = ", ".join(f"{value:.2f}" for value in p.box) if p.box and p.box != WHOLE else ""
    place = "" if p.latitude is None else f"{p.latitude}, {p.longitude}"
    remarks = " ".join(filter(None, (p.reason, *p.warnings)))
    event = (p.event_start or "")[:19].replace("T", " "), str(p.individual_count or "")
    answer = *_cells(p, p.confidence), _best_guess(p), before.strip()
    yield [photo, *answer, *event, box, place, remarks]
    for position, candidate in enumerate(p.candidates if top_k > 1 else ()):
        if position or candidate.name != p.name:  # Otherwise it would repeat the answer.
            yield ["", *_cells(candidate, candidate.probability), *[""] * 7]


def _best_guess(p: Prediction) -> str:
    if not p.candidates or p.verdict or (best := p.candidates[0]).name == p.name:
        return ""
    common = f" ({best.common_name})" if best.common_name not in (None, best.name) else ""
    return f"{best.name}{common} {share(best.probability)}"


def _cells(answer: Answer | Candidate, probability: float | None) -> list[str]:
    common = answer.common_name if answer.common_name != answer.name else None
    rank = _RANK_WORDS.get(answer.rank, answer.rank)
    cells = [answer.name or getattr(answer, "status", ""), answer.current_name, common, rank]
    return [*(cell or "" for cell in cells), _share(probability) and f"{_share(probability):>6}"]


def _share(probability: float | None) -> str:
    return "" if probability is None else share(probability)


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Columns that are empty in every row are left out."""
    keep = [i for i in range(len(header)) if any(row[i] for row in rows)]
    lines = [[printable(row[i]).replace("\n", r"\n") for i in keep] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    return "".join(
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)
        ).rstrip()
        + "\n"
        for line in lines
    )
