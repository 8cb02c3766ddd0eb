"""Common names in other languages than a model's own."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from speciesid.errors import SpeciesIdError
from speciesid.progress import log
from speciesid.taxonomy.names import NameIndex
from speciesid.taxonomy.taxon import Taxon

Source = Callable[[], Mapping[str, str]]
"""Gives one language's common names, by scientific name."""

ENGLISH = "en"
_ENDING = re.compile(r"(us|a|um|is|e)$")
_SPELT_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "æ": "ae", "å": "aa"})
_GAPS = re.compile("[-_ '\u2018\u2019\u2010\u2013\u30fb]")


class Languages:
    def __init__(self, sources: Iterable[Mapping[str, Source]]) -> None:
        self._sources: dict[str, list[Source]] = defaultdict(list)
        for code, source in (item for each in sources for item in each.items()):
            self._sources[code].append(source)
        self._read: dict[str, dict[str, str]] = {ENGLISH: {}}

    def code(self, language: str | None) -> str | None:
        """Of a code as people and systems write it, such as de, pt-PT or de_AT.UTF-8."""
        if language is None:
            return None
        known = self.codes
        full = str(language).strip().casefold().replace("-", "_").partition(".")[0]
        bare = full.partition("_")[0]
        regional = [code for code in known if code.startswith(f"{full}_")]
        if found := [code for code in (full, bare, *regional) if code in known]:
            return found[0]
        raise SpeciesIdError(
            f"There are no names in the language {language!r}. Choose from: {', '.join(known)}."
        )

    def names(self, code: str | None) -> Mapping[str, str]:
        if code and code not in self._read:
            tables = [source() for source in reversed(self._sources[code])]
            self._read[code] = {key: name for table in tables for key, name in table.items()}
        return self._read[code or ENGLISH]

    @property
    def codes(self) -> list[str]:
        return sorted({ENGLISH, *self._sources})

    def speaking(self, common_names: Mapping[str, str | None]) -> str | None:
        """The language of most of these, which are by scientific name."""
        hits = {
            code: sum(self.names(code).get(name, "") == own for name, own in common_names.items())
            for code in (self._sources if common_names else ())
        }
        best = max(hits, key=hits.__getitem__, default=None)
        return best if best and 2 * hits[best] > len(common_names) else None

    def index(
        self, taxa: Sequence[Taxon], texts: Iterable[str], language: str | None = None
    ) -> NameIndex:
        """One that also finds those of `texts` that are names in another language."""
        index = NameIndex(taxa)
        named = self.with_aliases(taxa, [text for text in texts if not index.find(text)], language)
        return index if named is taxa else NameIndex(named)

    def with_aliases(
        self, taxa: Sequence[Taxon], texts: Iterable[str], language: str | None = None
    ) -> Sequence[Taxon]:
        """The taxa, with each of `texts` as an alias of the species that it names.

        Where languages disagree, `language` decides, or else the one that has most of the texts.
        """
        # Sula is a genus, whatever it means in Swedish.
        genera = set(_keys({taxon.ancestor("genus") or "" for taxon in taxa}))
        wanted = {text: key for text in set(texts) if (key := _keys([text])[0]) not in genera}
        own, preferred = {taxon.scientific_name for taxon in taxa}, self.code(language)
        readings: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for code in sorted(self._sources, key=lambda code: code != preferred) if wanted else ():
            if own.isdisjoint(names := self.names(code)):
                return taxa
            species: dict[str, list[str]] = {key: [] for key in wanted.values()}
            for key, name in zip(_keys(names.values()), names, strict=True):
                if key in species:
                    species[key].append(name)
            for text, key in wanted.items():
                for name in species[key]:
                    readings[text][code].add(name)
            if code == preferred and len(readings) == len(wanted):
                break
        counts = Counter(code for each in readings.values() for code in each)
        counts[preferred or ENGLISH] += len(wanted)
        aliases: dict[str | None, list[str]] = defaultdict(list)
        for text, by_code in sorted(readings.items()):
            most = max(counts[code] for code in by_code)
            meant = {name for code in by_code if counts[code] == most for name in by_code[code]}
            if len(meant) == 1:
                aliases[meant.pop()].append(text)
            else:
                log.warning(
                    f"{text!r} may be {' or '.join(sorted(meant))}. Give its scientific name."
                )
        # Among only some of a group's species, another might have the same epithet.
        if wanted and self._sources and len(own) >= len(self.names(next(iter(self._sources)))):
            for text, name in _in_other_genera(taxa, wanted.keys() - readings.keys()):
                aliases[name].append(text)
        if own.isdisjoint(aliases):
            return taxa
        return [
            replace(t, aliases=(*t.aliases, *more))
            if (more := aliases.get(t.scientific_name))
            else t
            for t in taxa
        ]


def _in_other_genera(taxa: Sequence[Taxon], texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Parus caeruleus is the one species in the family of Parus that has this epithet."""
    families = {taxon.ancestor("genus"): taxon.family for taxon in taxa}
    for text in texts:
        genus, _, epithet = text.replace("_", " ").partition(" ")
        if (family := families.get(genus)) and epithet.isalpha() and epithet.islower():
            kin = (taxon.name for taxon in taxa if taxon.family == family)
            same = [
                n for n in kin if _ENDING.sub("", n.partition(" ")[2]) == _ENDING.sub("", epithet)
            ]
            if len(same) == 1:
                log.info(f"Taking {text} for {same[0]}.")
                yield text, same[0]


def _keys(names: Iterable[str]) -> list[str]:
    """All at once, since a language has thousands."""
    return _GAPS.sub(
        "", unicodedata.normalize("NFKC", "\0".join(names)).casefold().translate(_SPELT_OUT)
    ).split("\0")
