"""MAR20 and DIOR-R XML: each object names its four corners in a ``<robndbox>``."""

from __future__ import annotations

from typing import Iterator

from a2e2_mm.labels.annotations import Box, LabelledImage
from a2e2_mm.labels.formats.xml_file import XmlFile
from a2e2_mm.labels.text import read_bytes, stem

CORNERS = ("left_top", "right_top", "right_bottom", "left_bottom")
TAGS = [f"{axis}_{corner}" for corner in CORNERS for axis in "xy"]


def recognises(path: str) -> bool:
    return b"<x_left_top" in read_bytes(path)


def read(path: str) -> Iterator[LabelledImage]:
    xml = XmlFile(path)
    boxes = [
        Box(xml.text(item, "name"), xml.numbers(item, *TAGS), xml.difficulty(item), item.sourceline)
        for item in xml.root.iter("object")
    ]
    yield LabelledImage(stem(path), path, boxes)
