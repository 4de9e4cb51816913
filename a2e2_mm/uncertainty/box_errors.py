"""A box's error along its own axes and relative to its own size, and back again in pixels."""

from __future__ import annotations

import numpy as np

BOX_PARTS = ("x", "y", "width", "height", "angle")


def pixel_errors(box: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(N, 5) against the way of writing ``truth`` whose angle is nearest.

    A half turn is the same box, and so is a quarter turn with its edges swapped.

    >>> pixel_errors(np.array([[0, 0, 10, 9, 1.5]]), np.array([[0, 0, 9, 10, 1.5 - np.pi / 2]]))
    array([[0., 0., 0., 0., 0.]])
    """
    errors = truth - box.astype(float)
    quarter_turns = np.round(errors[:, 4] / (np.pi / 2))
    errors[:, 4] -= quarter_turns * np.pi / 2
    swapped = quarter_turns % 2 == 1
    errors[swapped, 2:4] = truth[swapped, 3:1:-1] - box[swapped, 2:4]
    return errors


def relative_errors(box: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(N, 5): along and across the box, its width, its height, and the angle."""
    dx, dy, *rest = pixel_errors(box, truth).T
    cos, sin = np.cos(box[:, 4]), np.sin(box[:, 4])
    return np.column_stack([dx * cos + dy * sin, dy * cos - dx * sin, *rest]) / _units(box)


def pixel_variance(box: np.ndarray, relative_variance: np.ndarray) -> np.ndarray:
    """(N, 5) variances of ``BOX_PARTS``, as σ²_x = σ²_along cos² + σ²_across sin², and so on."""
    along, across, *rest = (relative_variance * _units(box) ** 2).T
    cos2, sin2 = np.cos(box[:, 4]) ** 2, np.sin(box[:, 4]) ** 2
    return np.column_stack([along * cos2 + across * sin2, along * sin2 + across * cos2, *rest])


def _units(box: np.ndarray) -> np.ndarray:
    sides = np.maximum(box[:, 2:4], 1)
    return np.column_stack([sides, sides, np.ones(len(box))])
