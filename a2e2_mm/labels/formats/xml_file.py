"""An XML file: parsed with no entity expanded, searched with errors that say where, and edited."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

from lxml import etree

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.changes import Splice, line_end, space_before, spliced
from a2e2_mm.labels.text import number, read_bytes

PARSER = etree.XMLParser(resolve_entities=False, no_network=True)
# Comments, CDATA and declarations match first, so that only real tags fill the group.
MARKUP = re.compile(
    r"""<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|<![^>]*>|(<(?:[^>"']|"[^"]*"|'[^']*')*>)""",
    re.DOTALL,
)
Element = Any  # lxml has no type annotations.


class XmlFile:
    def __init__(self, path: str) -> None:
        self.path, self.content = path, read_bytes(path)
        try:
            self.root = etree.fromstring(self.content, PARSER)
        except etree.XMLSyntaxError as error:
            raise A2E2Error(f"{path}, line {error.lineno}: broken XML: {error.msg}.") from None
        declarations = self.root.getroottree().docinfo.internalDTD
        if declarations is not None and declarations.entities():
            raise A2E2Error(f"{path}, line 1: it declares XML entities, which are not expanded.")

    def place(self, element: Element) -> str:
        return f"{self.path}, line {element.sourceline}"

    def number(self, element: Element, text: str | None) -> float:
        try:
            return float(text or "")
        except ValueError:
            return number(text or "", self.place(element))


class XmlEditor(XmlFile):
    """Writes again only the elements that change, and keeps every other byte."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.encoding = self.root.getroottree().docinfo.encoding
        self.text = self.content.decode(self.encoding)
        self.spans = dict(zip(self.root.iter(etree.Element), self._spans()))
        self.splices: list[Splice] = []
        self.opened: dict[Element, str] = {}

    @cached_property
    def line_end(self) -> str:
        return line_end(self.text)

    def rewrite(self, element: Element) -> None:
        start, end = self.spans[element]
        self.splices.append((start, end, self._serialised(element)))

    def append(self, parent: Element, element: Element) -> None:
        """Add ``element`` to the end of ``parent``, indented as the child before it."""
        children, new = list(parent.iterchildren(etree.Element)), self._serialised(element)
        if children:
            start, end = self.spans[children[-1]]
            self.splices.append((end, end, space_before(self.text, start) + new))
        else:
            self.opened[parent] = self.opened.get(parent, "") + new

    def result(self) -> bytes:
        splices = list(self.splices)
        for parent, children in self.opened.items():
            start, end = self.spans[parent]
            if self.text.endswith("/>", start, end):
                splices.append((end - 2, end, f">{children}</{parent.tag}>"))
            else:
                closing = self.text.rindex("<", start, end)
                splices.append((closing, closing, children))
        return spliced(self.text, splices).encode(self.encoding, "xmlcharrefreplace")

    def _serialised(self, element: Element) -> str:
        text = etree.tostring(element, encoding="unicode", with_tail=False)
        return text.replace("\n", self.line_end)

    def _spans(self) -> list[list[int]]:
        """Where each element starts and ends, in document order. lxml knows only the line."""
        spans: list[list[int]] = []
        unclosed: list[list[int]] = []
        for markup in MARKUP.finditer(self.text):
            if markup[1] is None:
                continue
            if markup[1].startswith("</"):
                unclosed.pop()[1] = markup.end()
                continue
            spans.append([*markup.span()])
            if not markup[1].endswith("/>"):
                unclosed.append(spans[-1])
        return spans
