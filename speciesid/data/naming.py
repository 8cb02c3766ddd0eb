"""Which taxon each label of the training data stands for."""

from collections.abc import Sequence
from dataclasses import replace

from speciesid.data.dataset import Sample
from speciesid.errors import DataError, some
from speciesid.plugin.contracts import Task
from speciesid.plugin.registry import registry
from speciesid.progress import log
from speciesid.taxonomy.names import NameIndex, name_key, ranked
from speciesid.taxonomy.table import filled_in, is_label_map_of, read_taxa
from speciesid.taxonomy.taxon import Taxon


def name_classes(
    labels: Sequence[str],
    given: Sequence[Taxon],
    task: Task | None,
    sources: list[set[str]],
    language: str | None = None,
) -> dict[str, Taxon]:
    """By the user's table, and then the task's. `sources` has the labels of each data set."""
    taxa = filled_in(map(Taxon, labels), given, labels=True)
    table = read_taxa(task.taxa) if task and task.taxa else []
    mapped = {name_key(x) for source in sources if is_label_map_of(table, source) for x in source}
    own, others = (
        [taxon for taxon in taxa if (name_key(taxon.label) in mapped) == side]
        for side in (True, False)
    )
    own = filled_in(own, table, labels=True)
    if others and task and task.taxonomy:
        others = filled_in(others, accepted := list(task.taxonomy()), labels=False)
        foreign = [taxon.label for taxon in others if not taxon.scientific_name]
        if (
            named := registry().languages.with_aliases(accepted, foreign, language)
        ) is not accepted:
            others = filled_in(others, named, labels=False)
        # One data set's "Oystercatcher" is not another's, unless it is spelled just the same.
        table = [row if row.label in labels else replace(row, label=row.name) for row in table]
    return {taxon.label: ranked(taxon) for taxon in own + filled_in(others, table, labels=False)}


def only_new(samples: list[Sample], taxa: dict[str, Taxon], old: Sequence[Taxon]) -> list[Sample]:
    """Without the training photos of taxa that a model has already, under whatever label."""
    index = NameIndex(old)

    def is_known(taxon: Taxon) -> bool:
        if not taxon.scientific_name:
            return bool(index.find(taxon.label))
        # A class that mixes species does not stand for the one that its label names.
        same = [old[i] for name in (taxon.scientific_name, taxon.label) for i in index.find(name)]
        return any(each.scientific_name in (None, taxon.scientific_name) for each in same)

    known = sorted({s.label for s in samples if s.split != "test" and is_known(taxa[s.label])})
    samples = [s for s in samples if s.split == "test" or s.label not in known]
    if known and all(sample.split == "test" for sample in samples):
        raise DataError(f"The model already has {some(known)}. Give it a new class.")
    if known:
        log.warning(f"Left out classes that the model already has ({len(known)}): {some(known)}.")
    if taken := sorted({s.label for s in samples if s.split != "test"} & {t.label for t in old}):
        raise DataError(f"The model has {some(taken)} as another taxon. Use another label.")
    return samples
