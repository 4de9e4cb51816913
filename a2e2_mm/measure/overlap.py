"""The exact IoU of every detection and object that overlap enough, over all images at once."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple

import numpy as np
import shapely

from a2e2_mm.evidence.records import Boxes
from a2e2_mm.measure.boxes import as_rotated

PAIRS_AT_ONCE = 2**15  # Small enough for the temporaries to stay in cache.
UNIT_X, UNIT_Y = np.array([[-1, 1, 1, -1], [-1, -1, 1, 1]], np.float32)[:, :, None]
MARGIN = 1e-2  # Pixels. The quick tests err by this much on the side of the exact one.


class Overlaps(NamedTuple):
    """Pairs of a detection and an object. The pairs of one detection lie together."""

    detection: np.ndarray
    truth: np.ndarray
    iou: np.ndarray

    def where(self, keep: np.ndarray) -> Overlaps:
        return Overlaps(self.detection[keep], self.truth[keep], self.iou[keep])


def overlaps(detections: Boxes, truth: Boxes, threshold: float) -> Overlaps:
    """The pairs within an image whose IoU is ``threshold`` or more, sorted by detection."""
    none = Overlaps(np.zeros(0, int), np.zeros(0, int), np.zeros(0))
    batches = overlaps_in_batches(detections, truth, threshold)
    return Overlaps(*map(np.concatenate, zip(none, *batches)))


def overlaps_in_batches(
    detections: Boxes, truth: Boxes, threshold: float, crowd: np.ndarray | None = None
) -> Iterator[Overlaps]:
    """``overlaps``, a few whole detections at a time, so that stacked boxes need little memory.

    For an object marked in ``crowd`` (N,), the IoU is COCO's: the share of the detection inside it.
    """
    if not len(detections.box) or not len(truth.box):
        return
    ours, theirs = _Shapes(detections.box), _Shapes(truth.box)
    least = theirs.area if crowd is None else np.where(crowd, 0, theirs.area)
    for a, b in _neighbours(ours, detections.image, theirs, truth.image):
        high = ours.reach_y[a] + theirs.reach_y[b] - np.abs(ours.y[a] - theirs.y[b])
        near = np.flatnonzero(high > 0)
        a, b, high = a[near], b[near], high[near]
        wide = ours.reach_x[a] + theirs.reach_x[b] - np.abs(ours.x[a] - theirs.x[b])
        # IoU ≥ t takes an intersection of t / (1 + t) of both areas, inside the upright boxes' own.
        needed = threshold / (1 + threshold) * (ours.area[a] + least[b])
        near = np.flatnonzero((high + MARGIN) * (wide + MARGIN) >= needed)
        a, b = a[near], b[near]
        common, area = ours.intersection(a, theirs, b), ours.area[a]
        union = area + theirs.area[b] - common
        iou = common / np.maximum(
            union if crowd is None else np.where(crowd[b], area, union), 1e-12
        )
        yield Overlaps(a, b, iou).where(np.flatnonzero(iou >= threshold))


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N,) the IoU of each of N boxes with the one in the same row of ``second``.

    >>> paired_iou(np.array([[0, 0, 4, 2, 0]]), np.array([[1, 0, 2, 2, 0]])).round(3).tolist()
    [0.5]
    """
    ours, theirs, rows = _Shapes(first), _Shapes(second), np.arange(len(first))
    common = ours.intersection(rows, theirs, rows)
    return common / np.maximum(ours.area + theirs.area - common, 1e-12)


def _neighbours(
    ours: _Shapes, our_image: np.ndarray, theirs: _Shapes, their_image: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of (detection, object) rows, among which is every pair that touches.

    An image of n objects is cut into about √n / 4 level strips. One sorted axis holds all strips
    end to end, so that a detection's neighbours in a strip are one slice, of constant mean length.
    """
    images = max(our_image.max(), their_image.max()) + 1

    def largest(values: np.ndarray) -> np.ndarray:
        result = np.zeros(images, values.dtype)
        np.maximum.at(result, their_image, values)
        return result

    strips = np.maximum(np.sqrt(np.bincount(their_image, minlength=images)) // 4, 1).astype(int)
    first_strip, per_pixel = strips.cumsum() - strips, strips / (largest(theirs.y) + 1)

    def strip(image: np.ndarray, y: np.ndarray) -> np.ndarray:
        return first_strip[image] + np.clip(y * per_pixel[image], 0, strips[image] - 1).astype(int)

    span = 4.0 * float(max(np.abs(s.x).max() + s.reach_x.max() for s in (ours, theirs))) + 1
    position = strip(their_image, theirs.y) * span + theirs.x
    order = np.argsort(position, kind="stable")
    position = position[order]

    reach = ours.reach_y + largest(theirs.reach_y)[our_image] + MARGIN
    top = strip(our_image, ours.y - reach)
    owner, visited = _ranges(top, strip(our_image, ours.y + reach) + 1 - top)
    reach = (ours.reach_x + largest(theirs.reach_x)[our_image] + MARGIN)[owner]
    centre = visited * span + ours.x[owner]
    start = np.searchsorted(position, centre - reach)
    count = np.searchsorted(position, centre + reach) - start

    cuts = np.searchsorted(count.cumsum(), np.arange(PAIRS_AT_ONCE, count.sum(), PAIRS_AT_ONCE))
    cuts = np.unique(np.searchsorted(owner, owner[cuts]))
    for owners, starts, counts in zip(
        *(np.split(column, cuts) for column in (owner, start, count))
    ):
        visit, slot = _ranges(starts, counts)
        yield owners[visit], order[slot]


def _ranges(start: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each range's row, and its values, end to end.

    >>> [part.tolist() for part in _ranges(np.array([5, 2]), np.array([2, 1]))]
    [[0, 0, 1], [5, 6, 2]]
    """
    row = np.repeat(np.arange(len(count)), count)
    return row, (start + count - count.cumsum())[row] + np.arange(len(row))


class _Shapes:
    """Boxes as centres and reaches along the image's axes, with their areas."""

    def __init__(self, box: np.ndarray) -> None:
        self.quads = None
        if box.shape[1] == 8:
            corners = box.reshape(-1, 4, 2)
            self.quads = shapely.convex_hull(shapely.multipoints(corners))
            box = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        self.x, self.y, width, height, self.angle = np.array(
            as_rotated(box).T, np.float32, order="C"
        )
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
