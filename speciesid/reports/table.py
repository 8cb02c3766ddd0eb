"""Aligned columns for a terminal. Nothing is cut short, so that every path can be copied."""

from collections.abc import Sequence

from rich.cells import cell_len

from speciesid.progress import printable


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
