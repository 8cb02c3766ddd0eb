"""Which of a journal's answers still hold, and whether its result file may be replaced."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from os.path import abspath
from pathlib import Path
from typing import Any

from speciesid.errors import SpeciesIdError, some
from speciesid.inference.prediction import Prediction
from speciesid.observations.observation import Case, path_of
from speciesid.progress import say
from speciesid.surveys.journal import Journal

_DIGEST = 12


class Resumption:
    def __init__(self, journal: Journal, cases: Sequence[Case], settings: dict[str, Any]) -> None:
        self._journal, self._cases = journal, cases
        self._differences = [
            name if name in ("model", "--species-list") else f"{name} ({value})"
            for name, value in journal.settings.items()
            if value != settings.get(name)
        ]
        self.rows = [0] * len(cases)
        """For each case, the journal's row, or 0 if it has to be answered."""
        self._stamps = bytearray()
        self._changed = 0
        for position, case in enumerate(cases):
            stamp = _stamp(case)
            self._stamps += stamp or bytes(_DIGEST)
            if stamp and not self._differences and (found := journal.find(_key(case))):
                self.rows[position] = found[0] if found[1] == stamp else 0
                self._changed += found[1] != stamp
        self.reused = sum(map(bool, self.rows))
        self._gone = len(journal) - self.reused - self._changed

    def check(self, output: Path) -> None:
        """Raise if writing `output` again could lose what someone wants."""
        if not self._journal.wrote_output():
            why = "is not as speciesid left it, and may hold your edits"
        elif self._differences:
            why = f"was made with another {some(self._differences)}"
        elif self._gone + self._changed > self.reused or (self._gone and self._journal.finished):
            why = f"has results for {self._gone + self._changed:,} photos that have changed or gone"
            why += ", or were given by another path"
        else:
            return
        raise SpeciesIdError(
            f"{output} {why}. Choose another file, or pass --overwrite to replace it."
        )

    def report(self) -> None:
        if self.reused:
            counts = {"already done": self.reused, "changed": self._changed, "gone": self._gone}
            say(f"Resuming: {', '.join(f'{n:,} {what}' for what, n in counts.items() if n)}.")

    def to_do(self) -> list[Case]:
        return [case for case, row in zip(self._cases, self.rows, strict=True) if not row]

    def merged(self, fresh: Iterator[list[Prediction]]) -> Iterator[list[Prediction]]:
        """Every case's answers in order. Errors are not kept, so the next run tries them again."""
        for position, (case, row) in enumerate(zip(self._cases, self.rows, strict=True)):
            answers = self._journal.read(row) if row else next(fresh)
            if not row and not any(each.error for each in answers):
                stamp = self._stamps[position * _DIGEST : (position + 1) * _DIGEST]
                self._journal.add(_key(case), bytes(stamp), answers)
            yield answers


def _paths(case: Case) -> list[str]:
    return list(dict.fromkeys(path_of(seen.photo) or "" for seen in case))


def _key(case: Case) -> bytes:
    return _digest([(path, abspath(path)) for path in _paths(case)])  # noqa: PTH100


def _stamp(case: Case) -> bytes | None:
    """Changes with the files, and with what the observer says of them."""
    try:
        files = [(s.st_size, s.st_mtime_ns) for s in map(os.stat, _paths(case))]
    except (OSError, ValueError):
        return None
    said = [
        (*(s.box or ()), s.box_confidence, s.empty, *sorted((s.measurements or {}).items()))
        for s in case
    ]
    return _digest([files, said])


def _digest(value: object) -> bytes:
    return hashlib.blake2b(ascii(value).encode(), digest_size=_DIGEST).digest()
