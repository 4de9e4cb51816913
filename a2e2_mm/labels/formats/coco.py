"""COCO JSON: polygons, CVAT's rotated boxes, or plain boxes."""

from __future__ import annotations

import re
from itertools import count
from typing import Any, Iterator, Sequence

from a2e2_mm.labels import shapes
from a2e2_mm.labels.annotations import CROWD, IGNORED, Box, LabelledImage, upright_corners
from a2e2_mm.labels.changes import Change, JsonPart, spliced
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.names import as_spelled_in
from a2e2_mm.labels.text import json_layout, json_name, read_bytes, read_json

MARKS = (re.compile(rb'"annotations"\s*:'), re.compile(rb'"categories"\s*:'))
USUAL_KEYS = {"id", "image_id", "category_id", "bbox", "area", "iscrowd", "ignore", "segmentation"}


def recognises(content: bytes) -> bool:
    return all(mark.search(content) for mark in MARKS)


def read(path: str) -> Iterator[LabelledImage]:
    content = read_json(path)
    with json_layout(path, "COCO") as place:
        names = {category["id"]: json_name(category["name"]) for category in content["categories"]}
        files = {image["id"]: str(image["file_name"]) for image in content["images"]}
        boxes: dict[Any, list[Box]] = {image_id: [] for image_id in files}
        for place.position, item in enumerate(content["annotations"], 1):
            crowd, ignore = (item.get(key) not in (None, 0, "0") for key in ("iscrowd", "ignore"))
            difficulty = CROWD if crowd else IGNORED if ignore else 0
            box = Box(names[item["category_id"]], _corners(item, place), difficulty, place.position)
            boxes[item["image_id"]].append(box)
    for image_id, file_name in files.items():
        yield LabelledImage(image_name(file_name), path, boxes[image_id], path=file_name)


def _corners(item: dict[str, Any], place: object) -> list[float]:
    polygon = _polygon(item)
    corners = shapes.box_around(polygon) if polygon else _plain(item["bbox"])
    attributes = item["attributes"] if isinstance(item.get("attributes"), dict) else {}
    if (degrees := float(attributes.get("rotation") or 0)) and shapes.is_upright_box(corners):
        return shapes.turned(corners, degrees)
    if not polygon and not item.keys() <= USUAL_KEYS:
        others = {key: item[key] for key in item.keys() - USUAL_KEYS - {"attributes"}}
        shapes.require_upright(sorted({**others, **attributes}.items()), str(place))
    return corners


def _polygon(item: dict[str, Any]) -> list[float]:
    """The points of every part of the segmentation, or else of another key that holds a polygon."""
    parts = item.get("segmentation")
    if isinstance(parts, list) and parts:
        points = [x for part in parts for x in part] if isinstance(parts[0], list) else parts
        if len(points) >= 6:
            return points
    if len(item.get("bbox", ())) == 8:
        return item["bbox"]
    return next((shapes.numbers_in(item[key]) for key in _polygon_keys(item)), [])


def _polygon_keys(item: dict[str, Any]) -> Iterator[str]:
    for key in sorted(item.keys() - USUAL_KEYS):
        if shapes.POLYGON_WORDS.search(key.lower()) and "keypoint" not in key.lower():
            values = len(shapes.numbers_in(item[key]))
            if values >= 8 and values % 2 == 0:
                yield key


def _plain(bbox: list[float]) -> list[float]:
    if len(bbox) != 4:
        hint = "; tools differ on a fifth, so give the corners as a segmentation" * (len(bbox) == 5)
        raise ValueError(f"a bbox has four numbers, not {len(bbox)}{hint}")
    left, top, width, height = map(float, bbox)
    return upright_corners(left, top, left + width, top + height)


def edit(path: str, changes: Sequence[Change]) -> bytes:
    content, text = read_json(path), read_bytes(path).decode()
    parts = JsonPart.whole(text).members()
    items, places = content["annotations"], parts["annotations"].members()
    categories = {json_name(category["name"]): category["id"] for category in content["categories"]}
    images = {image_name(str(image["file_name"])): image["id"] for image in content["images"]}
    free_category, free_id = _unused_ids(content["categories"]), _unused_ids(items)
    is_cvat = any(map(_is_cvat_box, items))
    like_the_rest = dict(attributes=dict(rotation=0)) if is_cvat else {}
    splices, added, added_categories = [], [], []
    for change in changes:
        name = as_spelled_in(change.name, categories)
        if name not in categories:
            categories[name] = next(free_category)
            added_categories.append(dict(id=categories[name], name=name))
        item = items[change.old.line - 1] if change.old else like_the_rest
        values = dict(category_id=categories[name])
        if change.corners is not None:
            values.update(_shape_values(item, change.corners))
        if change.old:
            splices += places[change.old.line].update(values)
        else:
            identity = dict(id=next(free_id), image_id=images[change.image], iscrowd=0)
            added.append({**identity, "segmentation": [], **values})
    splices += [parts["annotations"].extend(added), parts["categories"].extend(added_categories)]
    return spliced(text, splices).encode()


def _unused_ids(entries: list[dict[str, Any]]) -> Iterator[int]:
    ids = (str(entry.get("id")) for entry in entries)
    return count(1 + max((int(text) for text in ids if text.isdigit()), default=0))


def _is_cvat_box(item: dict[str, Any]) -> bool:
    attributes = item.get("attributes")
    return isinstance(attributes, dict) and "rotation" in attributes and not _polygon(item)


def _shape_values(item: dict[str, Any], corners: Sequence[float]) -> dict[str, Any]:
    """Every key of ``item`` that describes its shape, for these corners."""
    *_, width, height, _ = shapes.as_rectangle(corners)
    points = [round(value, 2) for value in corners]
    values: dict[str, Any] = dict(area=round(width * height, 2))
    if _is_cvat_box(item):
        left, top, right, bottom, degrees = shapes.before_turning(corners)
        values.update(attributes={**item["attributes"], "rotation": degrees})
    else:
        left, top, right, bottom = shapes.bounds(corners)
        values.update(dict.fromkeys(_polygon_keys(item), points), segmentation=[points])
    bbox = [round(value, 2) for value in (left, top, right - left, bottom - top)]
    return dict(values, bbox=points if len(item.get("bbox", ())) == 8 else bbox)
