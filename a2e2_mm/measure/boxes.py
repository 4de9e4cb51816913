"""Turn one kind of box into another, as MMRotate does, with no OpenCV."""

from __future__ import annotations

import numpy as np

# A quadrilateral's outline is made of these: its four edges and, if it is not convex, a diagonal.
FROM_CORNER, TO_CORNER = [0, 1, 2, 3, 0, 1], [1, 2, 3, 0, 2, 3]
BOXES_AT_ONCE = 2**12


def as_rotated(box: np.ndarray) -> np.ndarray:
    """(N, 5) x y w h angle, from boxes of 4, 5 or 8 columns.

    >>> as_rotated(np.array([[0, 0, 4, 2]])).tolist()
    [[2.0, 1.0, 4.0, 2.0, 0.0]]
    """
    if box.shape[1] == 4:
        low, high = box[:, :2], box[:, 2:]
        return np.column_stack([(low + high) / 2, high - low, np.zeros(len(box))])
    if box.shape[1] == 8:
        parts = np.split(box, range(BOXES_AT_ONCE, len(box), BOXES_AT_ONCE))
        return np.concatenate([_smallest_rectangles(part) for part in parts])
    return box


def to_corners(box: np.ndarray) -> np.ndarray:
    """(N, 4, 2), from boxes of 4, 5 or 8 columns. A rotated box's first edge is its width.

    >>> to_corners(np.array([[5, 5, 4, 2, 0]])).tolist()
    [[[3.0, 4.0], [7.0, 4.0], [7.0, 6.0], [3.0, 6.0]]]
    """
    if box.shape[1] == 8:
        return box.reshape(-1, 4, 2)
    x, y, width, height, angle = as_rotated(box).T[:, :, None]
    along, across = width * [-0.5, 0.5, 0.5, -0.5], height * [-0.5, -0.5, 0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + along * cos - across * sin, y + along * sin + across * cos], axis=2)


def from_corners(corners: np.ndarray, columns: int) -> np.ndarray:
    """(N, 4, 2) corners as the float32 boxes of 4, 5 or 8 columns that a metric would score."""
    if columns == 4:
        return np.hstack([corners.min(axis=1), corners.max(axis=1)]).astype(np.float32)
    box = corners.reshape(-1, 8)
    return (as_rotated(box) if columns == 5 else box).astype(np.float32)


def undo_corners(quads: np.ndarray) -> np.ndarray:
    """(N, 5) if (N, 8) corners are rotated boxes written out. A model's free quadrilaterals stay.

    >>> undo_corners(np.array([[0, 0, 4, 0, 4, 2, 0, 2]])).tolist()
    [[2.0, 1.0, 4.0, 2.0, 0.0]]
    """
    a, b, c, d = np.array(quads, float, order="C").view(complex).T
    # A rectangle's diagonals share their middle and their length. Rounding blurs that a little.
    if np.median(abs(a + c - b - d) + abs(abs(c - a) - abs(d - b)) - 0.01 * abs(c - a)) > 0:
        return quads
    centre, along, across = (a + b + c + d) / 4, (b - a + c - d) / 2, (d - a + c - b) / 2
    width, height = abs(along), abs(across)
    # The longer edge gives the angle with less rounding error.
    angle = np.angle(np.where(width >= height, along, across * 1j))
    return np.column_stack([centre.real, centre.imag, width, height, angle])


def _smallest_rectangles(quads: np.ndarray) -> np.ndarray:
    """The smallest rectangle around a convex outline lies along one of its edges.

    Freeman and Shapira, 1975. It is what ``cv2.minAreaRect`` gives.

    >>> _smallest_rectangles(np.array([[0, 0, 4, 0, 3, 2, 1, 2]])).tolist()
    [[2.0, 1.0, 4.0, 2.0, 0.0]]
    """
    points = np.array(quads.T, float, order="C")
    x, y = points[0::2], points[1::2]
    run, rise = x[TO_CORNER] - x[FROM_CORNER], y[TO_CORNER] - y[FROM_CORNER]
    run[(run == 0) & (rise == 0)] = 1
    length = np.sqrt(run**2 + rise**2)
    cos, sin = run / length, rise / length
    along, across = x[:, None] * cos + y[:, None] * sin, y[:, None] * cos - x[:, None] * sin
    left, top = along.min(axis=0), across.min(axis=0)
    width, height = along.max(axis=0) - left, across.max(axis=0) - top
    best = (width * height).argmin(axis=0), np.arange(len(quads))
    cos, sin, width, height = cos[best], sin[best], width[best], height[best]
    u, v = left[best] + width / 2, top[best] + height / 2
    return np.column_stack(
        [u * cos - v * sin, u * sin + v * cos, width, height, np.arctan2(sin, cos)]
    )
