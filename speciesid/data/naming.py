"""Which taxon each label of the training data stands for."""

from collections.abc import Sequence
from dataclasses import replace

from speciesid.errors import DataError, some
from speciesid.plugin.contracts import Task
from speciesid.plugin.registry import registry
from speciesid.taxonomy.names import name_key, ranked, unnumbered
from speciesid.taxonomy.table import filled_in, is_label_map_of, read_taxa
from speciesid.taxonomy.taxon import DECLINED, Taxon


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
    return {t.label: _plain(ranked(t)) for t in own + filled_in(others, table, labels=False)}


def _plain(taxon: Taxon) -> Taxon:
    """What the label itself tells of a class that no table names."""
    if taxon != Taxon(taxon.label):
        return taxon
    if name_key(taxon.label) in ("other", "others"):
        return replace(taxon, rank="none", basis=DECLINED)
    name = unnumbered(taxon.label)
    return taxon if name == taxon.label else replace(taxon, common_name=name.replace("_", " "))


def as_known(
    taxa: dict[str, Taxon], old: Sequence[Taxon], language: str | None
) -> dict[str, Taxon]:
    """Each label's taxon, or the model's own class if it has that taxon under whatever label."""
    index, taken = registry().languages.index(old, taxa, language), {taxon.label for taxon in old}

    def known(taxon: Taxon) -> Taxon:
        names = filter(None, (taxon.label, taxon.scientific_name))
        same = dict.fromkeys(old[position] for name in names for position in index.find(name))
        # A class that mixes species does not stand for the one that its label names.
        fitting = [
            each
            for each in same
            if not taxon.scientific_name or each.scientific_name in (None, taxon.scientific_name)
        ]
        if len(fitting) > 1 and name_key(fitting[0].label) != name_key(taxon.label):
            raise DataError(
                f"The model has {taxon.label} as {some(t.label for t in fitting)}. Use one."
            )
        if not fitting and taxon.label in taken:
            raise DataError(f"The model has {taxon.label} as another taxon. Use another label.")
        return fitting[0] if fitting else taxon

    return {label: known(taxon) for label, taxon in taxa.items()}
