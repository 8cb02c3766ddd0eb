"""From the data that a user names to a training set: read, named and audited."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from speciesid.data.audit import TrainingSet, audit
from speciesid.data.dataset import joined, read_datasets
from speciesid.data.naming import as_known, name_classes
from speciesid.data.sample import Sample, with_detector_boxes
from speciesid.errors import DataError, some
from speciesid.files import PathLike
from speciesid.plugin.contracts import DataFacts, Task
from speciesid.progress import log
from speciesid.spreadsheet import TableFile, TableLike, table_file
from speciesid.taxonomy.names import NameIndex, ranked
from speciesid.taxonomy.table import filled_in, read_taxa
from speciesid.taxonomy.taxon import Taxon

# A new class with a name this close to a known one's would be its rival.
_TYPO, _MOST_CHECKED = 0.93, 30


def prepare(
    sources: Sequence[TableFile],
    scratch: Path,
    task: Task | None,
    taxa: "TableLike | None",
    known: Sequence[Taxon] = (),
    coarse: bool = False,
    language: str | None = None,
    boxes: PathLike | None = None,
) -> TrainingSet:
    """`known` are the classes of a model that is to be extended. `coarse` is as for `audit`."""
    given = [] if taxa is None else read_taxa(table_file(taxa))
    datasets = read_datasets(sources, scratch, extending=bool(known))
    samples = with_detector_boxes(joined(datasets), boxes)
    labels = sorted({sample.label for sample in samples})
    stated = {s.label: replace(s.taxon, label=s.label) for s in samples if s.taxon}
    listed = NameIndex(given)
    given += [ranked(taxon) for label, taxon in stated.items() if not listed.find(label)]
    facts = DataFacts()
    if task and task.inspect and not known:
        filled = filled_in(map(Taxon, labels), given, labels=True)
        names = {t.label: t.scientific_name for t in filled if t.scientific_name}
        path = sources[0] if isinstance(sources[0], Path) else Path()
        facts = task.inspect(_counts(samples), names, path)
        given += [Taxon(label, name) for label, name in facts.names.items() if label not in names]
    by_label = name_classes(labels, given, task, [{s.label for s in d} for d in datasets], language)
    if known:
        by_label = as_known(by_label, known, language)
        samples = [replace(sample, label=by_label[sample.label].label) for sample in samples]
        by_label = {taxon.label: taxon for taxon in by_label.values()}
    data = audit(samples, extending=bool(known), coarse=coarse)
    named = tuple(by_label[label] for label in data.classes)
    plain = (t for t in named if t == Taxon(t.label) and not t.not_wildlife and t not in known)
    if unnamed := [taxon.label for taxon in plain]:
        if known:
            had = [name for t in known for name in (t.name, t.common_name) if name]
            for label in [x for x in unnamed if not re.search(r"\d", x)][:_MOST_CHECKED]:
                if close := get_close_matches(label.replace("_", " "), had, 1, _TYPO):
                    raise DataError(
                        f"The model has no class {label!r}, but has {close[0]!r}. Correct the "
                        "label, or if it is another species, give its scientific name with --taxa."
                    )
        if given or (task and task.taxa):
            log.warning(
                f"The taxon table has no row for {some(unnamed, 30)}; these keep their label. "
                "Give their scientific names with --taxa."
            )
        elif known:
            log.warning("The new classes have only labels. --taxa would give them ranks and names.")
    if vague := [t.name for t in named if t.scientific_name and t.rank == "unranked"]:
        log.warning(
            f"These names do not show their rank, which a `rank` column can: {some(vague)}."
        )
    for note in facts.notes:
        log.warning(f"Note: {note}")
    return replace(
        data,
        taxa=named,
        notes=facts.notes,
        measurements=task.measurements if task else (),
        can_hold_out=not facts.has_altered_copies,
    )


def _counts(samples: list[Sample]) -> dict[str, dict[str, int]]:
    splits = {sample.split or "train" for sample in samples}
    return {
        split: dict(Counter(s.label for s in samples if (s.split or "train") == split))
        for split in splits
    }
