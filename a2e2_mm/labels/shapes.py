"""Between the shapes that label files hold and a box's four corners, ``x1 y1 ... x4 y4``."""

from __future__ import annotations

import math
import re
from typing import Any, Iterable, Sequence

import numpy as np
import shapely

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import rotated_corners

POLYGON_WORDS = re.compile(r"poly|quad|obb|corner|vertic|contour|outline|segmentation|points")
ANGLE_WORDS = re.compile(
    r"angle|theta|rotat|orient|heading|direction|bearing|azimuth|yaw|rb?box|robndbox"
    r"|(?<![a-z])(rot|ang|deg|degrees|rad|radians|phi|dir)(?![a-z])"
)
NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.IGNORECASE)


def box_around(points: Sequence[float]) -> list[float]:
    """Four points as they are, or else the smallest rectangle around ``x1 y1 x2 y2 ...``.

    >>> box_around([0, 0, 4, 0, 4, 2, 0, 2, 0, 0])
    [0.0, 0.0, 4.0, 0.0, 4.0, 2.0, 0.0, 2.0]
    """
    values = [*map(float, points)]
    if len(values) == 8 or (len(values) == 10 and values[8:] == values[:2]):
        return values[:8]
    if not all(map(math.isfinite, values)):
        return [math.nan] * 8  # `collect` refuses it, with its place.
    rectangle = shapely.oriented_envelope(shapely.linestrings(np.reshape(values, (-1, 2))))
    # Points on one line give fewer than four corners, and so a box with no area.
    corners = (shapely.get_coordinates(rectangle).ravel().tolist() * 4)[:8]
    # Start at the top, or the algorithm's choice of edge would pass for a labelled corner order.
    start = 2 * corners[1::2].index(min(corners[1::2]))
    return corners[start:] + corners[:start]


def bounds(corners: Sequence[float]) -> tuple[float, float, float, float]:
    """Left, top, right and bottom."""
    return min(corners[::2]), min(corners[1::2]), max(corners[::2]), max(corners[1::2])


def is_upright_box(corners: Sequence[float]) -> bool:
    x1, y1, x2, y2, x3, y3, x4, y4 = (round(value, 2) for value in corners)
    return (y1, x2, y3, x4) == (y2, x3, y4, x1) or (x1, y2, x3, y4) == (x2, y3, x4, y1)


def turned(corners: Sequence[float], degrees: float) -> list[float]:
    """An upright box, turned clockwise about its centre. This is how CVAT stores a rotated box."""
    left, top, right, bottom = bounds(corners)
    centre = (left + right) / 2, (top + bottom) / 2
    return rotated_corners(*centre, right - left, bottom - top, math.radians(degrees))


def as_rectangle(corners: Sequence[float]) -> tuple[float, float, float, float, float]:
    """Centre x and y, first edge, second edge and angle: the inverse of ``rotated_corners``.

    >>> as_rectangle([3, 4, 7, 4, 7, 6, 3, 6])
    (5.0, 5.0, 4.0, 2.0, 0.0)
    """
    x1, y1, x2, y2, x3, y3, x4, y4 = corners
    along = (x2 - x1 + x3 - x4) / 2, (y2 - y1 + y3 - y4) / 2
    across = (x3 - x2 + x4 - x1) / 2, (y3 - y2 + y4 - y1) / 2
    centre = sum(corners[::2]) / 4, sum(corners[1::2]) / 4
    return (*centre, math.hypot(*along), math.hypot(*across), math.atan2(along[1], along[0]))


def before_turning(corners: Sequence[float]) -> tuple[float, float, float, float, float]:
    """Left, top, right, bottom and degrees from 0 to 360: the inverse of ``turned``."""
    x, y, width, height, angle = as_rectangle(corners)
    degrees = round(math.degrees(angle), 3) % 360
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2, degrees


def in_order_of(corners: Sequence[float], other: Sequence[float]) -> list[float]:
    """The same four corners, in the order that lies nearest to those of ``other``."""
    points = np.reshape(corners, (4, 2))
    orders = [
        np.roll(way, -start, 0).ravel() for way in (points, points[::-1]) for start in range(4)
    ]
    return min(orders, key=lambda order: np.square(order - other).sum()).tolist()


def numbers_in(value: Any) -> list[float]:
    """Those of a number, of a text of numbers alone, or of lists and dicts of these."""
    if isinstance(value, (list, dict)):
        parts = value.values() if isinstance(value, dict) else value
        return [found for part in parts for found in numbers_in(part)]
    text = str(value)
    is_numeric = not NUMBER.sub("", text).strip(" \t\r\n,;()[]°") and not re.search(r"\d-", text)
    return [*map(float, NUMBER.findall(text))] if is_numeric else []


def require_upright(fields: Iterable[tuple[str, Any]], place: str) -> None:
    """Refuse an object about to be read as upright, if its other fields may hold its orientation.

    They may if they are named like an angle or a polygon, or hold five numbers or more.
    """
    for name, value in fields:
        word, numbers = name.lower(), numbers_in(value)
        named = ANGLE_WORDS.search(word) or POLYGON_WORDS.search(word)
        if any(numbers) and (named or len(numbers) >= 5) and "keypoint" not in word:
            raise A2E2Error(
                f"{place}: {name!r} looks like an angle or a polygon, but its unit and layout are "
                "not known, and the box would be wrong without it. Give the box as four corners, "
                "or remove this field if the box is upright."
            )
