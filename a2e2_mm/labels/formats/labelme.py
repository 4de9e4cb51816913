"""The JSON of labelme and X-AnyLabeling: one file for each image, with a list of shapes."""

from __future__ import annotations

import math
import re
import unicodedata
from typing import Any, Iterator, Sequence

from a2e2_mm.labels import shapes
from a2e2_mm.labels.annotations import Box, LabelledImage, flagged_difficulty, upright_corners
from a2e2_mm.labels.changes import Change, JsonPart, spliced
from a2e2_mm.labels.text import json_layout, json_name, read_bytes, read_json, stem

MARK = re.compile(rb'"shapes"\s*:\s*\[')
ROTATED_BOXES = ("rotation", "oriented_rectangle")  # X-AnyLabeling's name, and labelme's.
OUTLINES = ("polygon", "quadrilateral", "rectangle", *ROTATED_BOXES)


def recognises(content: bytes) -> bool:
    return bool(MARK.search(content))


def read(path: str) -> Iterator[LabelledImage]:
    content = read_json(path)
    boxes, unread = [], []
    with json_layout(path, "labelme") as place:
        for place.position, shape in enumerate(content["shapes"], 1):
            if corners := _corners(shape, str(place)):
                flags = {**shape, **(shape.get("flags") or {})}
                difficulty = flagged_difficulty(flags)
                boxes.append(Box(json_name(shape["label"]), corners, difficulty, place.position))
            else:
                points = len(shape["points"])
                unread.append(f"{place}: a {_kind(shape)!r} shape of {points} points is no box")
    image = str(content.get("imagePath") or "").replace("\\", "/")
    yield LabelledImage(stem(path), path, boxes, path=image, unread=unread)


def _kind(shape: dict[str, Any]) -> str:
    kind = str(shape.get("shape_type") or "polygon")  # Old versions have polygons only.
    return unicodedata.normalize("NFKC", kind).lower().strip(" .")


def _corners(shape: dict[str, Any], place: str) -> list[float] | None:
    kind, points = _kind(shape), [float(value) for x, y in shape["points"] for value in (x, y)]
    if kind == "circle":
        x, y, radius = *points[:2], math.dist(points[:2], points[2:])
        return upright_corners(x - radius, y - radius, x + radius, y + radius)
    if kind == "rectangle" and (len(points) == 4 or shapes.is_upright_box(points)):
        others = {**shape, **(shape.get("attributes") or {}), "points": None, "attributes": None}
        shapes.require_upright(others.items(), place)
        return upright_corners(*shapes.bounds(points))
    return shapes.box_around(points) if kind in OUTLINES and len(points) >= 6 else None


def edit(path: str, changes: Sequence[Change]) -> bytes:
    items, text = read_json(path)["shapes"], read_bytes(path).decode()
    listing = JsonPart.whole(text).members()["shapes"]
    places, splices, added = listing.members(), [], []
    kinds = [*map(_kind, items)]
    usual = max(kinds, key=kinds.count, default="polygon")
    for change in changes:
        if change.old is None:
            assert change.corners is not None
            added.append(new_shape(change.name, change.corners, usual))
            continue
        values = {} if change.name == change.old.name else dict(label=change.name)
        if change.corners is not None:
            values.update(_shape_values(change.corners, kinds[change.old.line - 1]))
        splices += places[change.old.line].update(values)
    return spliced(text, [*splices, listing.extend(added)]).encode()


def new_shape(name: str, corners: Sequence[float], kind: str) -> dict[str, Any]:
    return dict(label=name, **_shape_values(corners, kind), group_id=None, flags={})


def _shape_values(corners: Sequence[float], kind: str) -> dict[str, Any]:
    """A shape of this kind if that can hold the corners, and a polygon otherwise."""
    if kind == "rectangle" and shapes.is_upright_box(corners):
        corners = shapes.bounds(corners)
    elif kind not in ROTATED_BOXES:
        kind = "polygon"
    points = [[round(x, 2), round(y, 2)] for x, y in zip(corners[::2], corners[1::2])]
    values: dict[str, Any] = dict(points=points, shape_type=kind)
    if kind == "rotation":
        values["direction"] = shapes.as_rectangle(corners)[-1] % math.tau
    return values
