"""HRSC2016 XML. The class is the ``Class_ID``, and ``Img_Resolution`` is the GSD."""

from __future__ import annotations

from typing import Iterator

from a2e2_mm.labels.annotations import Box, LabelledImage, rotated_corners
from a2e2_mm.labels.formats.xml_file import XmlFile
from a2e2_mm.labels.text import gsd_value, read_bytes, stem

TAGS = ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")


def recognises(path: str) -> bool:
    return b"<HRSC_Image" in read_bytes(path)


def read(path: str) -> Iterator[LabelledImage]:
    xml = XmlFile(path)
    boxes = [
        Box(
            xml.text(item, "Class_ID"),
            rotated_corners(*xml.numbers(item, *TAGS)),
            xml.difficulty(item),
            item.sourceline,
        )
        for item in xml.root.iter("HRSC_Object")
    ]
    gsd = gsd_value(xml.root.findtext("Img_Resolution"), f"{path}, <Img_Resolution>")
    yield LabelledImage(stem(path), path, boxes, gsd)
