"""What the check of a data set found: in short on stderr, and in full in a file."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from speciesid.errors import SpeciesIdError, some
from speciesid.files import atomic_file
from speciesid.progress import log
from speciesid.spreadsheet import as_text

_SHOWN = 3


class Finding(NamedTuple):
    finding: str
    subject: str
    """A photo, a class or a group."""
    detail: str = ""
    """The other photo of a pair, or why a photo cannot be read."""


_HEADER = ("\ufeff" + ",".join(Finding._fields)).encode()


def report(findings: Iterable[Finding]) -> None:
    lines: dict[str, list[str]] = {}
    for title, subject, detail in findings:
        lines.setdefault(title, []).append(f"{subject} ({detail})" if detail else subject)
    for title, items in lines.items():
        log.warning(f"{title} ({len(items):,}): {some(sorted(items), _SHOWN)}.")
    if any(len(items) > _SHOWN for items in lines.values()):
        log.info("`speciesid finetune --audit FILE.csv` lists them all.")


def check_findings_file(path: Path) -> None:
    if not path.is_file() or not path.read_bytes().startswith(_HEADER):
        raise SpeciesIdError(f"{path} exists, and is not an earlier audit. Choose another file.")


def write_findings(findings: Iterable[Finding], path: Path) -> None:
    csv.writer(text := io.StringIO()).writerows(map(as_text, row) for row in sorted(findings))
    with atomic_file(path) as file:
        file.write(_HEADER + b"\r\n" + text.getvalue().encode(errors="backslashreplace"))
