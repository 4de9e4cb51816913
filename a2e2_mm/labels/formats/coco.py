"""COCO JSON, with four-point polygons or plain boxes."""

from __future__ import annotations

from typing import Any, Iterator

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import IGNORED, Box, LabelledImage, upright_corners
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.text import read_bytes, read_json


def recognises(path: str) -> bool:
    return b'"annotations"' in read_bytes(path)


def read(path: str) -> Iterator[LabelledImage]:
    content = read_json(path)
    place = path
    try:
        names = {category["id"]: str(category["name"]) for category in content["categories"]}
        files = {image["id"]: image["file_name"] for image in content["images"]}
        boxes: dict[Any, list[Box]] = {image_id: [] for image_id in files}
        quads = [_quad(item) for item in content["annotations"]]
        # Among outline masks, one that happens to have four points is not an oriented box.
        oriented = 2 * quads.count(None) <= len(quads)
        for position, (item, quad) in enumerate(zip(content["annotations"], quads), 1):
            place = f"{path}, annotation {position}"
            corners = [*map(float, quad)] if quad and oriented else _plain(item["bbox"])
            difficulty = IGNORED if item.get("iscrowd") or item.get("ignore") else 0
            box = Box(names[item["category_id"]], corners, difficulty, position)
            boxes[item["image_id"]].append(box)
    except KeyError as error:
        raise A2E2Error(f"{place}: the key or id {error} is not in the file.") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise A2E2Error(f"{place}: this is not COCO's layout: {error}.") from None
    for image_id, file_name in files.items():
        yield LabelledImage(image_name(file_name), path, boxes[image_id], path=file_name)


def _quad(item: dict[str, Any]) -> list[float] | None:
    polygons = item.get("segmentation")
    if not isinstance(polygons, list) or not polygons:
        return None
    points = polygons[0] if len(polygons) == 1 else polygons
    closed = len(points) == 10 and points[8:] == points[:2]
    return points[:8] if (len(points) == 8 or closed) and not isinstance(points[0], list) else None


def _plain(bbox: list[float]) -> list[float]:
    if len(bbox) != 4:
        raise ValueError(f"a bbox has four numbers, not {len(bbox)}")
    left, top, width, height = map(float, bbox)
    return upright_corners(left, top, left + width, top + height)
