"""The taxa that the records of a result file, and a person who checks them, may name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from speciesid.models.tasks import classes_behind
from speciesid.plugin.registry import registry
from speciesid.records import Prediction
from speciesid.taxonomy.names import NameIndex
from speciesid.taxonomy.taxon import LINEAGE, Taxon, taxa_by_name


class Names:
    def __init__(
        self,
        records: Iterable[Prediction],
        classes: Sequence[Taxon] = (),
        language: str | None = None,
    ) -> None:
        """Without `classes` and `language`, those of the records are used."""
        self._language = registry().languages.code(language)
        self._answers: dict[str, Taxon] = {}
        self._candidates: dict[str, Taxon] = {}
        models: dict[str | None, Prediction] = {}
        for p in records:
            models.setdefault(p.model, p)
            if p.name and p.rank and p.scientific_name == p.name and p.name not in self._answers:
                lineage = {field: getattr(p, field) for field in LINEAGE}
                self._answers[p.name] = Taxon(p.name, p.name, p.common_name, p.rank, **lineage)
            for c in p.candidates:
                # A CSV's candidates have no rank of their own, but an answer tells it.
                rank = p.rank if c.name == p.name and p.rank else c.rank
                had = self._candidates.get(c.label)
                if not had or (had.rank == "unranked" and rank != had.rank):
                    scientific = c.name if c.name not in (c.label, c.common_name) else None
                    scientific = scientific if rank in ("unranked", "none") else c.name
                    self._candidates[c.label] = Taxon(c.label, scientific, c.common_name, rank)
        self._stated = classes or [t for p in models.values() for t in classes_behind(p)]

    @cached_property
    def classes(self) -> list[Taxon]:
        """The model's, as far as they are known."""
        shown = (
            replace(self._answers.get(t.name, t), label=t.label) for t in self._candidates.values()
        )
        by_label: dict[str, Taxon] = {}
        for taxon in (*self._stated, *shown):
            by_label.setdefault(taxon.label, taxon)
        return list(by_label.values())

    @cached_property
    def of_model(self) -> dict[str, Taxon]:
        """By name, all that the model can answer."""
        return taxa_by_name(self.classes) | self._answers | taxa_by_name(self._stated)

    @cached_property
    def known(self) -> dict[str, Taxon]:
        """Those, and the accepted taxa of every task."""
        sources = dict.fromkeys(task.taxonomy for task in registry().tasks.items.values())
        accepted = [taxon for source in sources if source for taxon in source()]
        return taxa_by_name(accepted) | self.of_model

    @cached_property
    def language(self) -> str | None:
        languages, given = registry().languages, {t.name: t for t in self._candidates.values()}
        foreign = {
            name: taxon.common_name
            for name, taxon in (given | self._answers).items()
            if name in self.of_model and taxon.common_name != self.of_model[name].common_name
        }
        return self._language or languages.speaking(foreign)

    def common_name(self, taxon: Taxon) -> str | None:
        names = registry().languages.names(self.language)
        return names.get(taxon.scientific_name or "", taxon.common_name)

    def find(self, name: str) -> Taxon | None:
        """By a name as a person typed it, if that means one taxon."""
        if not (taxon := self.known.get(name)):
            taxa, index = self._index
            found = {taxa[position].name: taxa[position] for position in index.find(name)}
            taxon = found.popitem()[1] if len(found) == 1 else None
        return taxon and replace(taxon, common_name=self.common_name(taxon))

    @cached_property
    def _index(self) -> tuple[list[Taxon], NameIndex]:
        taxa = [
            replace(taxon, aliases=(*taxon.aliases, self.common_name(taxon) or taxon.name))
            for taxon in self.known.values()
        ]
        return taxa, NameIndex(taxa)
