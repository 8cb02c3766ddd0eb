"""What a survey found, in counts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from speciesid.inference.prediction import Prediction
from speciesid.reports.table import format_table


@dataclass
class Summary:
    files: int
    counts: Counter[str] = field(default_factory=Counter)
    """Records by name."""
    unknown: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)
    """Paths, with the reason for each."""
    not_wildlife: Counter[str] = field(default_factory=Counter)
    """Records by the statuses empty, person and vehicle."""
    common_names: dict[str, str] = field(default_factory=dict)

    def counting(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        for p in predictions:
            if p.error:
                self.unreadable[p.path or ""] = p.error
            elif p.status not in ("identified", "unknown"):
                self.not_wildlife[p.status] += 1
            elif p.name:
                self.counts[p.name] += 1
                if p.common_name and p.common_name != p.name:
                    self.common_names[p.name] = p.common_name
            else:
                self.unknown += 1
            yield p

    def __str__(self) -> str:
        rows = [
            [f"{n:,}", name, self.common_names.get(name, "")]
            for name, n in self.counts.most_common()
        ]
        table = format_table(["Records", "Name", "Common name"], rows) if rows else ""
        others = "".join(f"{n:,} {status}, " for status, n in sorted(self.not_wildlife.items()))
        return (
            f"{table}{self.files:,} files. Records: {self.counts.total():,} named, "
            f"{self.unknown:,} unknown, {others}{len(self.unreadable):,} unreadable."
        )
