"""What the XML formats share: a parser that expands no entity, and lookups that name the line."""

from __future__ import annotations

from typing import Any

from lxml import etree

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.text import number, read_bytes

PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True)
Element = Any  # lxml has no type annotations.


class XmlFile:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self.root = etree.fromstring(read_bytes(path), PARSER)
        except etree.XMLSyntaxError as error:
            raise A2E2Error(f"{path}, line {error.lineno}: broken XML: {error.msg}.") from None
        declarations = self.root.getroottree().docinfo.internalDTD
        if declarations is not None and declarations.entities():
            raise A2E2Error(f"{path}, line 1: it declares XML entities, which are not expanded.")

    def place(self, element: Element) -> str:
        return f"{self.path}, line {element.sourceline}"

    def child(self, parent: Element, tag: str) -> Element:
        """The first element with this tag under ``parent``."""
        for element in parent.iter(tag):
            return element
        raise A2E2Error(f"{self.place(parent)}: <{parent.tag}> has no <{tag}>.")

    def text(self, parent: Element, tag: str) -> str:
        element = self.child(parent, tag)
        if text := (element.text or "").strip():
            return text
        raise A2E2Error(f"{self.place(element)}: <{tag}> is empty.")

    def numbers(self, parent: Element, *tags: str) -> list[float]:
        elements = [self.child(parent, tag) for tag in tags]
        return [number(element.text or "", self.place(element)) for element in elements]

    def difficulty(self, element: Element) -> int:
        text = (element.findtext("difficult") or "").strip()
        return int(number(text or "0", self.place(element)))
