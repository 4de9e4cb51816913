"""The XML formats: one reader, and a table of their layouts."""

from __future__ import annotations

from typing import Any, Callable, Iterator, NamedTuple

from lxml import etree

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Box, LabelledImage, rotated_corners, upright_corners
from a2e2_mm.labels.text import gsd_value, number, read_bytes, stem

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


def _listed_points(xml: XmlFile, item: Element) -> list[float]:
    corners = []
    for point in item.iter("point"):
        fields = (point.text or "").split(",")
        if len(fields) != 2:
            raise A2E2Error(f"{xml.place(point)}: a point is 'x,y', not {point.text!r}.")
        corners += [number(field, xml.place(point)) for field in fields]
    closed = len(corners) == 10 and corners[8:] == corners[:2]
    if len(corners) != 8 and not closed:
        cause = "a box has four corners, and a fifth point can only repeat the first"
        raise A2E2Error(f"{xml.place(item)}: {cause}. This one has {len(corners) // 2} points.")
    return corners[:8]


def _named_corners(xml: XmlFile, item: Element) -> list[float]:
    corners = ("left_top", "right_top", "right_bottom", "left_bottom")
    return xml.numbers(item, *(f"{axis}_{corner}" for corner in corners for axis in "xy"))


def _voc_box(xml: XmlFile, item: Element) -> list[float]:
    if item.find("robndbox") is not None:
        return rotated_corners(*xml.numbers(item, "cx", "cy", "w", "h", "angle"))
    return upright_corners(*xml.numbers(xml.child(item, "bndbox"), "xmin", "ymin", "xmax", "ymax"))


def _hrsc_box(xml: XmlFile, item: Element) -> list[float]:
    return rotated_corners(*xml.numbers(item, "mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang"))


class Layout(NamedTuple):
    marks: tuple[bytes, ...]  # A file that holds one of these has this layout.
    corners: Callable[[XmlFile, Element], list[float]]
    item: str = "object"
    name: str = "name"

    def recognises(self, path: str) -> bool:
        return any(map(read_bytes(path).__contains__, self.marks))

    def read(self, path: str) -> Iterator[LabelledImage]:
        xml = XmlFile(path)
        boxes = [
            Box(xml.text(item, self.name), self.corners(xml, item), xml.difficulty(item), line)
            for item in xml.root.iter(self.item)
            if (line := item.sourceline)
        ]
        stated = xml.root.findtext("Img_Resolution") if self is LAYOUTS["hrsc"] else None
        yield LabelledImage(stem(path), path, boxes, gsd_value(stated, f"{path}, <Img_Resolution>"))


LAYOUTS = {
    "hrsc": Layout((b"<HRSC_Image",), _hrsc_box, "HRSC_Object", "Class_ID"),
    "mar20": Layout((b"<x_left_top",), _named_corners),
    "rolabelimg": Layout((b"<cx", b"<bndbox"), _voc_box),
    "gaofen": Layout((b"<objects",), _listed_points),
}
