"""Boxes with an unusual size or corner order. They are listed, and no verdict rests on them."""

from __future__ import annotations

import numpy as np

MIN_OBJECTS = 10
OUTLIER_SPREADS = 4.5
MAX_OUTLIER_SHARE = 0.05  # More than this is a sub-type, which is what heterogeneity looks for.
FEW = 3
LEAST_SPREAD = 0.01


def swapped(edges: np.ndarray) -> np.ndarray:
    """A mask of the boxes whose corners start on the other edge, from one class's (n, 2) edges.

    Their log(first / second) has the opposite sign to the class's median.
    """
    elongation = np.log(edges[:, 0] / edges[:, 1])
    if len(edges) < MIN_OBJECTS // 2:
        return np.zeros(len(edges), bool)
    against = elongation * np.copysign(1, np.median(elongation)) < 0
    typical, spread = _centre_and_spread(np.abs(elongation))
    if typical > 2.5 * spread:
        return against & (np.abs(elongation) > typical / 2)
    # In a squarer class, swaps show as one side growing where the other shrinks.
    covariance = np.cov(np.log(edges).T)
    correlation_bound = -max(0.3, 3 / np.sqrt(len(edges)))
    return against & (covariance[0, 1] < correlation_bound * np.sqrt(covariance.diagonal().prod()))


def outliers(sides: np.ndarray) -> np.ndarray:
    """A mask of the few boxes far from the usual size, from one class's (n, 2) sides.

    Hampel's rule: |log side - median| > 4.5 × 1.4826 × the median absolute deviation.
    """
    if len(sides) < MIN_OBJECTS:
        return np.zeros(len(sides), bool)
    logs = np.log(sides)
    centre, spread = _centre_and_spread(logs)
    far = (np.abs(logs - centre) > OUTLIER_SPREADS * spread).any(axis=1)
    return far & (far.sum() <= max(FEW, MAX_OUTLIER_SHARE * len(sides)))


def _centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median, and the median absolute deviation scaled to a standard deviation."""
    centre = np.median(values, axis=0)
    return centre, np.maximum(1.4826 * np.median(np.abs(values - centre), axis=0), LEAST_SPREAD)
