"""roLabelImg XML: a centre, size and angle in ``<robndbox>``, or Pascal VOC's ``<bndbox>``."""

from __future__ import annotations

from typing import Iterator

from a2e2_mm.labels.annotations import Box, LabelledImage, rotated_corners, upright_corners
from a2e2_mm.labels.formats.xml_file import Element, XmlFile
from a2e2_mm.labels.text import read_bytes, stem


def recognises(path: str) -> bool:
    content = read_bytes(path)
    return b"<cx" in content or b"<bndbox" in content


def read(path: str) -> Iterator[LabelledImage]:
    xml = XmlFile(path)
    boxes = [
        Box(xml.text(item, "name"), _corners(xml, item), xml.difficulty(item), item.sourceline)
        for item in xml.root.iter("object")
    ]
    yield LabelledImage(stem(path), path, boxes)


def _corners(xml: XmlFile, item: Element) -> list[float]:
    if item.find("robndbox") is not None:
        return rotated_corners(*xml.numbers(item, "cx", "cy", "w", "h", "angle"))
    return upright_corners(*xml.numbers(xml.child(item, "bndbox"), "xmin", "ymin", "xmax", "ymax"))
