"""CVAT for images 1.1: one XML file, in which each ``<image>`` lists its shapes."""

from __future__ import annotations

import math
import re
from typing import Iterator, Sequence

from lxml import etree

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels import shapes
from a2e2_mm.labels.annotations import (
    Box,
    LabelledImage,
    flagged_difficulty,
    rotated_corners,
    upright_corners,
)
from a2e2_mm.labels.changes import Change, written
from a2e2_mm.labels.formats.xml_file import Element, XmlEditor, XmlFile
from a2e2_mm.labels.images import image_name

MARKS = (re.compile(rb"<annotations[\s>]"), re.compile(rb"<(image|track)\s"))
GEOMETRY = {
    "box": ("xtl", "ytl", "xbr", "ybr", "rotation"),
    "ellipse": ("cx", "cy", "rx", "ry", "rotation"),
    "polygon": ("points",),
}
RECTANGULAR = 0.5  # Pixels. A box that is further than this from a rectangle stays a polygon.


def recognises(content: bytes) -> bool:
    return all(mark.search(content) for mark in MARKS)


def read(path: str) -> Iterator[LabelledImage]:
    xml = XmlFile(path)
    for track in xml.root.iterchildren("track"):
        raise A2E2Error(
            f"{xml.place(track)}: this is CVAT's video format, which names no image. "
            "Export the task as 'CVAT for images'."
        )
    for image in xml.root.iterchildren("image"):
        boxes, unread = [], []
        for shape in image.iterchildren(etree.Element):
            if shape.tag in GEOMETRY:
                boxes.append(_box(xml, shape))
            elif shape.tag != "tag":  # A tag describes the whole image.
                unread.append(f"{xml.place(shape)}: a <{shape.tag}> shape is no box")
        file_name = _attribute(xml, image, "name")
        yield LabelledImage(image_name(file_name), path, boxes, path=file_name, unread=unread)


def _attribute(xml: XmlFile, element: Element, name: str) -> str:
    if text := element.get(name, "").strip():
        return text
    raise A2E2Error(f"{xml.place(element)}: <{element.tag}> has no {name!r}.")


def _box(xml: XmlFile, shape: Element) -> Box:
    attributes = {inner.get("name", ""): inner.text for inner in shape.iterchildren("attribute")}
    name, difficulty = _attribute(xml, shape, "label"), flagged_difficulty(attributes)
    if shape.tag == "polygon":
        fields = re.split("[,;]", _attribute(xml, shape, "points").rstrip(";"))
        if len(fields) < 6 or len(fields) % 2:
            raise A2E2Error(
                f"{xml.place(shape)}: a polygon is three or more points, 'x,y;x,y;...'."
            )
        corners = shapes.box_around([xml.number(shape, field) for field in fields])
        return Box(name, corners, difficulty, shape.sourceline)
    values = [xml.number(shape, _attribute(xml, shape, key)) for key in GEOMETRY[shape.tag][:4]]
    degrees = xml.number(shape, shape.get("rotation") or attributes.get("rotation") or "0")
    if shape.tag == "ellipse":
        x, y, *radii = values
        corners = rotated_corners(x, y, 2 * radii[0], 2 * radii[1], math.radians(degrees))
    elif degrees:
        corners = shapes.turned(values, degrees)
    else:
        shapes.require_upright([*shape.items(), *attributes.items()], xml.place(shape))
        corners = upright_corners(*values)
    return Box(name, corners, difficulty, shape.sourceline)


def edit(path: str, changes: Sequence[Change]) -> bytes:
    xml = XmlEditor(path)
    images = {image_name(image.get("name")): image for image in xml.root.iterchildren("image")}
    at_line: dict[int, list[Element]] = {}
    for shape in xml.root.iter(*GEOMETRY):
        at_line.setdefault(shape.sourceline, []).append(shape)
    for change in changes:
        if change.old is None:
            assert change.corners is not None
            xml.append(images[change.image], new_shape(change.name, change.corners))
            continue
        shape = next(
            shape
            for shape in at_line[change.old.line]
            if image_name(shape.getparent().get("name")) == change.image
            and _box(xml, shape) == change.old
        )
        shape.set("label", change.name)
        if change.corners is not None:
            _set_corners(shape, change.corners)
        xml.rewrite(shape)
    return xml.result()


def new_shape(name: str, corners: Sequence[float]) -> Element:
    shape = etree.Element("box", label=name, source="auto", occluded="0", z_order="0")
    _set_corners(shape, corners)
    return shape


def _set_corners(shape: Element, corners: Sequence[float]) -> None:
    """As a rotated box, which CVAT can turn and resize, unless it is a polygon or must be one."""
    rectangle = shapes.in_order_of(rotated_corners(*shapes.as_rectangle(corners)), corners)
    is_box = shape.tag != "polygon" and math.dist(rectangle, corners) < 2 * RECTANGULAR
    points = ";".join(f"{written(x)},{written(y)}" for x, y in zip(corners[::2], corners[1::2]))
    values = [written(value, 3) for value in shapes.before_turning(corners)] if is_box else [points]
    kind = "box" if is_box else "polygon"
    for key in set(GEOMETRY[shape.tag]) - set(GEOMETRY[kind]):
        shape.attrib.pop(key, None)
    shape.tag = kind
    shape.attrib.update(zip(GEOMETRY[kind], values))
