"""An XMP document in which only speciesid's own keywords change."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from lxml import etree

from speciesid.errors import DataError

Keyword = tuple[str, ...]
"""A path down a hierarchy."""

_SPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "speciesid": "urn:speciesid:xmp:1:",
}
_BLANK = (
    f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_SPACES["rdf"]}"/></x:xmpmeta>'
).encode()
_FLAT, _TREE, _DIGIKAM = "dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"
# For each list, the one that tells which of its entries speciesid put there.
_OWN = {_FLAT: "speciesid:Flat", _TREE: "speciesid:Hierarchical", _DIGIKAM: "speciesid:TagsList"}
# Not the rest, which may hold the photo's place.
_INHERITED = (*_OWN, *_OWN.values(), "xmp:Rating", "xmp:Label", "dc:title", "dc:description")
_INHERITED_TOO = ("dc:creator", "dc:rights", "digiKam:PickLabel", "digiKam:ColorLabel")


def _tag(name: str) -> str:
    prefix, local = name.split(":")
    return f"{{{_SPACES[prefix]}}}{local}"


def _spaces(*names: str) -> dict[str, str]:
    return {prefix: _SPACES[prefix] for prefix in (name.split(":")[0] for name in names)}


class Packet:
    def __init__(self, contents: bytes | None) -> None:
        parser = etree.XMLParser(resolve_entities=False, huge_tree=True, strip_cdata=False)
        try:
            self._tree = etree.fromstring(contents or _BLANK, parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise DataError("it is not well-formed XML") from error
        self._is_new, roots = not contents, self._tree.xpath("//rdf:RDF", namespaces=_SPACES)
        if not roots or self._tree.docinfo.doctype:
            raise DataError("it is not XMP")
        self._root = roots[0]

    def inherit(self, other: "Packet") -> None:
        for name in (*_INHERITED, *_INHERITED_TOO):
            for found in other._find(f"@{name}"):
                self._new(name).text = str(found)
            for found in other._find(name):
                (own := self._new(name)).extend(map(deepcopy, found))
                own.text = found.text

    def set_own(self, keywords: Sequence[Keyword]) -> bool:
        """Whether that changed anything. An entry that was there before never becomes its own."""
        wanted = {
            _FLAT: [part for keyword in keywords for part in keyword],
            _TREE: ["|".join(keyword) for keyword in keywords],
            # digiKam reads its own list first, if there is one.
            _DIGIKAM: ["/".join(keyword) for keyword in keywords if self._find(_DIGIKAM)],
        }
        before = self.to_bytes()
        for name, entries in wanted.items():
            had = self._entries(_OWN[name])
            theirs = [entry for entry in self._entries(name) if entry not in had]
            own = [entry for entry in dict.fromkeys(entries) if entry not in theirs]
            self._set(name, theirs + own)
            self._set(_OWN[name], own)
        return self.to_bytes() != before

    def to_bytes(self) -> bytes:
        return bytes(etree.tostring(self._tree, encoding="utf-8", pretty_print=self._is_new))

    def _find(self, path: str) -> list[Any]:
        return list(self._root.xpath(f"rdf:Description/{path}", namespaces=_SPACES))

    def _entries(self, name: str) -> list[str]:
        """A lone value in place of a list counts as its entry."""
        lone = [*self._find(f"@{name}"), *self._find(f"{name}[not(*)]/text()")]
        items = [item.text or "" for item in self._find(f"{name}/*/rdf:li")]
        return [*filter(str.strip, map(str, lone)), *items]

    def _set(self, name: str, entries: list[str]) -> None:
        if sorted(entries) == sorted(self._entries(name)):
            return
        for value in self._find(f"@{name}"):
            del value.getparent().attrib[_tag(name)]
        for element in self._find(name):
            element.getparent().remove(element)
        if entries:
            kind = "rdf:Seq" if name == _DIGIKAM else "rdf:Bag"
            items = etree.SubElement(self._new(name), _tag(kind))
            for entry in entries:
                etree.SubElement(items, _tag("rdf:li")).text = entry

    def _new(self, name: str) -> Any:
        if not (descriptions := self._find(".")):
            about, spaces = {_tag("rdf:about"): ""}, _spaces(_FLAT, _TREE, _OWN[_FLAT])
            descriptions = [etree.SubElement(self._root, _tag("rdf:Description"), about, spaces)]
        return etree.SubElement(descriptions[0], _tag(name), nsmap=_spaces(name))
