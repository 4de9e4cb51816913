"""The exact IoU of every detection and object that overlap enough, over all images at once."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import shapely

from a2e2_mm.evidence.records import Boxes

PAIRS_AT_ONCE = 2**15  # Small enough for the temporaries to stay in cache.
UNIT_X, UNIT_Y = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]], np.float32)[:, :, None]


class Overlaps(NamedTuple):
    """Sorted by detection."""

    detection: np.ndarray
    truth: np.ndarray
    iou: np.ndarray


def overlaps(detections: Boxes, truth: Boxes, threshold: float) -> Overlaps:
    """The pairs within an image whose IoU is ``threshold`` or more."""
    if not len(detections.box) or not len(truth.box):
        return Overlaps(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    ours, theirs = _Shapes(detections.box), _Shapes(truth.box)
    # One sorted axis holds the images end to end, so that a detection's neighbours are one slice.
    span = 4.0 * float(max(np.abs(s.x).max() + s.reach_x.max() for s in (ours, theirs))) + 1
    position = truth.image * span + theirs.x
    order = np.argsort(position, kind="stable")
    position, centre = position[order], detections.image * span + ours.x
    reach = ours.reach_x
    # From an IoU of one half, each of two rectangles holds the other's centre.
    if threshold < 0.5 or ours.quads is not None:
        widest = np.zeros(max(truth.image.max(), detections.image.max()) + 1)
        np.maximum.at(widest, truth.image, theirs.reach_x)
        reach = reach + widest[detections.image]
    start = np.searchsorted(position, centre - reach - 1e-3)
    count = np.searchsorted(position, centre + reach + 1e-3) - start

    found = []
    cuts = np.searchsorted(count.cumsum(), np.arange(PAIRS_AT_ONCE, count.sum(), PAIRS_AT_ONCE))
    for rows in np.split(np.arange(len(count)), cuts):
        a = np.repeat(rows, count[rows])
        shift = start[rows] - (count[rows].cumsum() - count[rows])
        b = order[np.repeat(shift, count[rows]) + np.arange(len(a))]
        near = np.abs(ours.y[a] - theirs.y[b]) <= ours.reach_y[a] + theirs.reach_y[b]
        a, b = a[near], b[near]
        common = ours.intersection(a, theirs, b)
        iou = common / np.maximum(ours.area[a] + theirs.area[b] - common, 1e-12)
        enough = iou >= threshold
        found.append((a[enough], b[enough], iou[enough]))
    return Overlaps(*map(np.concatenate, zip(*found)))


class _Shapes:
    """Boxes as centres and reaches along the image's axes, with their areas."""

    def __init__(self, box: np.ndarray) -> None:
        self.quads = None
        if box.shape[1] == 8:
            corners = box.reshape(-1, 4, 2)
            self.quads = shapely.convex_hull(shapely.multipoints(corners))
            box = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        if box.shape[1] == 4:
            low, high = box[:, :2], box[:, 2:]
            box = np.column_stack([(low + high) / 2, high - low, np.zeros(len(box))])
        self.x, self.y, width, height, self.angle = np.array(box.T, np.float32, order="C")
        self.half_width, self.half_height = width / 2, height / 2
        self.cos, self.sin = np.cos(self.angle), np.sin(self.angle)
        cos, sin = np.abs(self.cos), np.abs(self.sin)
        self.reach_x = self.half_width * cos + self.half_height * sin
        self.reach_y = self.half_width * sin + self.half_height * cos
        self.area = width * height if self.quads is None else shapely.area(self.quads)

    def intersection(self, a: np.ndarray, other: _Shapes, b: np.ndarray) -> np.ndarray:
        if self.quads is not None and other.quads is not None:
            return shapely.area(shapely.intersection(self.quads[a], other.quads[b]))
        dx, dy = other.x[b] - self.x[a], other.y[b] - self.y[a]
        turn = other.angle[b] - self.angle[a]
        along, across = UNIT_X * other.half_width[b], UNIT_Y * other.half_height[b]
        cos, sin, own_cos, own_sin = np.cos(turn), np.sin(turn), self.cos[a], self.sin[a]
        x = along * cos - across * sin + (dx * own_cos + dy * own_sin)
        y = along * sin + across * cos + (dy * own_cos - dx * own_sin)
        return _area_inside(x, y, self.half_width[a], self.half_height[a])


def _area_inside(x: np.ndarray, y: np.ndarray, right: np.ndarray, top: np.ndarray) -> np.ndarray:
    """The area of (4, n) polygons within |x| ≤ right and |y| ≤ top.

    Clamping an outline into the rectangle leaves exactly that area, and Green's theorem sums it
    edge by edge with no case for touching or parallel edges.
    """
    run, rise = x[[1, 2, 3, 0]] - x, y[[1, 2, 3, 0]] - y
    safe_run, safe_rise = (np.where(np.abs(d) < 1e-9, np.float32(1e-9), d) for d in (run, rise))
    # Along each edge, from 0 to 1: where x is inside, and within that, where y is too.
    enter, leave = _crossings(x, safe_run, right, np.float32(0), np.float32(1))
    first, last = _crossings(y, safe_rise, top, enter, leave)

    def stretch(begin: np.ndarray, end: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(y + rise * (begin + end) / 2, -top), top) * (end - begin)

    height = stretch(enter, first) + stretch(first, last) + stretch(last, leave)
    return np.abs((height * run).sum(axis=0))


def _crossings(
    start: np.ndarray, step: np.ndarray, bound: np.ndarray, low: Any, high: Any
) -> tuple[np.ndarray, np.ndarray]:
    middle, half = -start / step, bound / np.abs(step)
    return np.clip(middle - half, low, high), np.clip(middle + half, low, high)
