"""The XML formats with one file for each image: one reader, and tables of layouts and shapes.

An object may hold several shapes, such as a polygon beside an upright box. The most exact is read.
"""

from __future__ import annotations

import math
import re
from itertools import count, takewhile
from typing import Callable, Iterator, NamedTuple, Sequence

from lxml import etree

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels import shapes
from a2e2_mm.labels.annotations import Box, LabelledImage, rotated_corners, upright_corners
from a2e2_mm.labels.changes import Change, written
from a2e2_mm.labels.formats.xml_file import Element, XmlEditor, XmlFile
from a2e2_mm.labels.text import stem


class Shape(NamedTuple):
    tags: list[str]
    to_corners: Callable[..., list[float]]
    from_corners: Callable[[Sequence[float]], Sequence[float]]

    def inside(self, tag: str = "") -> str:
        """Empty tags, for a new object."""
        tags = "".join(f"<{name}/>" for name in self.tags)
        return f"<{tag}>{tags}</{tag}>" if tag else tags


def _pairs(*suffixes: object) -> list[str]:
    return [f"{axis}{suffix}" for suffix in suffixes for axis in "xy"]


def _corner_shape(tags: list[str]) -> Shape:
    return Shape(tags, lambda *corners: list(corners), list)


def _rotated_shape(tags: str) -> Shape:
    return Shape(tags.split(), rotated_corners, shapes.as_rectangle)


NAMED = _corner_shape(_pairs("_left_top", "_right_top", "_right_bottom", "_left_bottom"))
NUMBERED = _corner_shape(_pairs(1, 2, 3, 4))
ROTATED = _rotated_shape("cx cy w h angle")
HRSC_ROTATED = _rotated_shape("mbox_cx mbox_cy mbox_w mbox_h mbox_ang")
UPRIGHT = Shape(_pairs("min", "max"), upright_corners, shapes.bounds)
HRSC_UPRIGHT = UPRIGHT._replace(tags=[f"box_{tag}" for tag in UPRIGHT.tags])
SHAPES = (NAMED, HRSC_ROTATED, ROTATED, UPRIGHT, HRSC_UPRIGHT)  # The most exact first.


class Layout(NamedTuple):
    mark: bytes  # A pattern. The first layout whose mark is in a file has that file.
    new_item: str  # What goes into an object that is added.
    item: str = "object"
    name: str = "name"
    parent: str = "."

    def recognises(self, content: bytes) -> bool:
        return bool(re.search(self.mark, content))


EASY = "<truncated>0</truncated><difficult>0</difficult>"
LAYOUTS = {
    "hrsc": Layout(
        b"<HRSC_Image",
        f"<Class_ID/>{EASY}{HRSC_UPRIGHT.inside()}{HRSC_ROTATED.inside()}"
        "<header_x>0</header_x><header_y>0</header_y>",
        item="HRSC_Object",
        name="class_id",
        parent="HRSC_Objects",
    ),
    "mar20": Layout(
        b"<x_left_top", f"<type>robndbox</type><name/>{EASY}{NAMED.inside('robndbox')}"
    ),
    "gaofen": Layout(
        b"<objects",
        "<coordinate>pixel</coordinate><type>rectangle</type>"
        f"<possibleresult><name/></possibleresult><points>{'<point>0,0</point>' * 5}</points>",
        parent="objects",
    ),
    "rolabelimg": Layout(
        rb"<object[\s>]|<annotation[\s>/]", f"<name/>{EASY}{UPRIGHT.inside('bndbox')}"
    ),
}
NEW_ROTATED = f"<type>robndbox</type><name/>{EASY}{ROTATED.inside('robndbox')}"
USUAL_TAGS = {"name", "type", "pose", "truncated", "occluded", "difficult", "bndbox", *UPRIGHT.tags}
CVAT_ROTATION = re.compile(r"\brotation[\s=]+(-?[\d.]+)")


class Item:
    """One object, and the first element inside it with each tag, in any letter case."""

    def __init__(self, xml: XmlFile, element: Element, layout: Layout) -> None:
        self.xml, self.element, self.layout = xml, element, layout
        self.inside = list(element.iterdescendants(etree.Element))
        for part in element.iterchildren("part"):  # It has a name and a box of its own.
            own = set(part.iter())
            self.inside = [inner for inner in self.inside if inner not in own]
        self.tags = {inner.tag.lower(): inner for inner in reversed(self.inside)}

    def box(self) -> Box | None:
        """None for an object that has no extent, such as a point."""
        corners = self._corners()
        if corners is None:
            return None
        name = self._name()
        if not (text := (name.text or "").strip()):
            raise A2E2Error(f"{self.xml.place(name)}: <{name.tag}> is empty.")
        stated = self.tags["difficult"].text if "difficult" in self.tags else "0"
        difficulty = 0 if stated == "0" else int(next(iter(shapes.numbers_in(stated)), 0))
        return Box(text, corners, difficulty, self.element.sourceline)

    def change(self, name: str, corners: Sequence[float] | None) -> None:
        """Every shape that the object holds follows the new corners."""
        self._name().text = name
        if corners is None:
            return
        held = [shape for shape in SHAPES if set(shape.tags) <= self.tags.keys()]
        for shape in held:
            self._write(self.tags, shape, corners)
        has_outline = self._write_outline(corners)
        is_exact = has_outline or any(shape not in (UPRIGHT, HRSC_UPRIGHT) for shape in held)
        if not is_exact and (self._cvat_rotation() or not shapes.is_upright_box(corners)):
            self.element.append(polygon := etree.fromstring(NUMBERED.inside("polygon")))
            self._write({inner.tag: inner for inner in polygon}, NUMBERED, corners)

    def _corners(self) -> list[float] | None:
        if len(outline := self._outline()) >= 6:
            return shapes.box_around(outline)
        shape = next((shape for shape in SHAPES if shape.tags[0] in self.tags), None)
        if shape is None:
            if not outline:
                self._require_upright()
            return None
        values = self._numbers(shape.tags)
        if shape in (ROTATED, HRSC_ROTATED) and not abs(values[-1]) <= 1.01 * math.tau:
            cause = f"<{shape.tags[-1]}> is in radians, and {values[-1]:g} is more than a full turn"
            raise A2E2Error(f"{self.xml.place(self.element)}: {cause}.")
        corners = shape.to_corners(*values)
        if shape in (UPRIGHT, HRSC_UPRIGHT):
            if degrees := self._cvat_rotation():
                return shapes.turned(corners, degrees)
            self._require_upright()
        return corners

    def _outline(self) -> list[float]:
        """From ``<x1><y1>...``, or from ``<point>`` or ``<pt>``, as "x,y" or as ``<x><y>``."""
        if "x1" in self.tags:
            return self._numbers(self._numbered())
        outline: list[float] = []
        for point in self._points():
            fields = [xy.text for xy in point] if len(point) else (point.text or "").split(",")
            if len(fields) != 2:
                raise A2E2Error(f"{self.xml.place(point)}: a point is 'x,y', not {point.text!r}.")
            outline += self.xml.number(point, fields[0]), self.xml.number(point, fields[1])
        if len(outline) == 8 and (degrees := self._cvat_rotation()):
            return shapes.turned(outline, degrees) if shapes.is_upright_box(outline) else outline
        return outline

    def _numbered(self) -> list[str]:
        numbers = count(0 if "x0" in self.tags else 1)
        return _pairs(*takewhile(lambda number: f"x{number}" in self.tags, numbers))

    def _points(self) -> list[Element]:
        tag = self.tags.get("point", self.tags.get("pt"))
        return [] if tag is None else list(tag.getparent().iterchildren(tag.tag))

    def _cvat_rotation(self) -> float:
        """CVAT's Pascal VOC and LabelMe exports keep a box's angle among its attributes."""
        if "attributes" not in self.tags:
            return 0
        stated = CVAT_ROTATION.search(" ".join(self.tags["attributes"].itertext()))
        return self.xml.number(self.element, stated[1]) if stated else 0

    def _require_upright(self) -> None:
        fields = list(self.element.items())
        if (
            not fields
            and self.tags.keys() <= USUAL_TAGS
            and not any(it.keys() for it in self.inside)
        ):
            return
        for inner in self.inside:
            name = inner.findtext("name", inner.tag) if inner.tag == "attribute" else inner.tag
            fields += [(name, list(inner.itertext())), *inner.items()]
        shapes.require_upright(fields, self.xml.place(self.element))

    def _name(self) -> Element:
        own = next(self.element.iterchildren(self.layout.name), None)
        return self._tag(self.layout.name) if own is None else own

    def _tag(self, tag: str) -> Element:
        if tag not in self.tags:
            place = self.xml.place(self.element)
            raise A2E2Error(f"{place}: <{self.element.tag}> has no <{tag}>.")
        return self.tags[tag]

    def _numbers(self, tags: list[str]) -> list[float]:
        return [self.xml.number(inner, inner.text) for inner in map(self._tag, tags)]

    def _write(self, tags: dict[str, Element], shape: Shape, corners: Sequence[float]) -> None:
        for tag, value in zip(shape.tags, shape.from_corners(corners)):
            tags[tag].text = written(value, 6 if "ang" in tag else 2)

    def _write_outline(self, corners: Sequence[float]) -> bool:
        """Whether the object has a polygon, which is then made of these corners."""
        values = [*map(written, corners)]
        if len(numbered := self._numbered()) >= 8:
            for tag, value in zip(numbered, values):
                self.tags[tag].text = value
            surplus = [self.tags[tag] for tag in numbered[8:]]
        elif len(points := self._points()) >= 4:
            kept = points[: 5 if len(points) == 5 else 4]  # A fifth point closes the polygon.
            for point, x, y in zip(kept, values[::2] * 2, values[1::2] * 2):
                if len(point):
                    point[0].text, point[1].text = x, y
                else:
                    point.text = f"{x},{y}"
            surplus = points[len(kept) :]
        else:
            surplus = [*map(self.tags.get, numbered), *points] if len(self._outline()) == 6 else []
        for element in surplus:
            element.getparent().remove(element)
        return len(numbered) >= 8 or len(self._points()) >= 4


def _layout(xml: XmlFile) -> Layout:
    known = (layout for layout in LAYOUTS.values() if layout.recognises(xml.content))
    return next(known, LAYOUTS["rolabelimg"])


def _items(xml: XmlFile, layout: Layout) -> list[Item]:
    return [Item(xml, element, layout) for element in xml.root.iter(layout.item)]


def read(path: str) -> Iterator[LabelledImage]:
    xml = XmlFile(path)
    boxes, unread = [], []
    for item in _items(xml, _layout(xml)):
        if box := item.box():
            boxes.append(box)
        else:
            unread.append(f"{xml.place(item.element)}: the object has only a point, or no shape")
    yield LabelledImage(stem(path), path, boxes, unread=unread)


def edit(path: str, changes: Sequence[Change], format_name: str) -> bytes:
    """``format_name`` is the folder's, since a file with no object does not show its layout."""
    xml, layout = XmlEditor(path), LAYOUTS[format_name]
    items = [(item.box(), item) for item in _items(xml, layout)]
    rotated = format_name == "rolabelimg" and any("cx" in item.tags for _, item in items)
    parent = xml.root.find(layout.parent)
    for change in changes:
        if change.old:
            item = next(item for box, item in items if box == change.old)
            item.change(change.name, change.corners)
            xml.rewrite(item.element)
        else:
            tags = NEW_ROTATED if rotated else layout.new_item
            item = Item(xml, etree.fromstring(f"<{layout.item}>{tags}</{layout.item}>"), layout)
            item.change(change.name, change.corners)
            xml.append(xml.root if parent is None else parent, item.element)
    return xml.result()
