"""Gaofen and FAIR1M XML: each object lists its corners as ``<point>x,y</point>``."""

from __future__ import annotations

from typing import Iterator

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import LabelledImage
from a2e2_mm.labels.formats.xml_file import Element, XmlFile
from a2e2_mm.labels.text import number, read_bytes, stem


def recognises(path: str) -> bool:
    return b"<objects" in read_bytes(path)


def read(path: str) -> Iterator[LabelledImage]:
    xml = XmlFile(path)
    boxes = [
        (xml.text(element, "name"), _corners(xml, element), 0, element.sourceline)
        for element in xml.root.iter("object")
    ]
    yield LabelledImage(stem(path), path, boxes)


def _corners(xml: XmlFile, element: Element) -> list[float]:
    corners = []
    for point in element.iter("point"):
        try:
            x, y = point.text.split(",")
            corners += [float(x), float(y)]
        except (AttributeError, ValueError):
            fields = (point.text or "").split(",")
            if len(fields) != 2:
                raise A2E2Error(
                    f"{xml.place(point)}: a point is 'x,y', not {point.text!r}."
                ) from None
            corners += [number(field, xml.place(point)) for field in fields]
    closed = len(corners) == 10 and corners[8:] == corners[:2]
    if len(corners) != 8 and not closed:
        cause = "a box has four corners, and a fifth point can only repeat the first"
        raise A2E2Error(f"{xml.place(element)}: {cause}. This one has {len(corners) // 2} points.")
    return corners[:8]
