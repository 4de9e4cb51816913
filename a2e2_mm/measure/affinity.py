"""Affinity, between classes and aleatoric: how far two classes overlap in size."""

from __future__ import annotations

import numpy as np

from a2e2_mm.measure.resampling import ratio

SINGULAR = 1e-9  # A determinant, as a share of the squared trace.


def bhattacharyya(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """BC (Eq. 2) for each pair of C Gaussians: (..., C, 2) and (..., C, 2, 2) give (..., C, C).

    It is NaN where a covariance is singular: at two objects, or one aspect ratio.

    >>> round(float(bhattacharyya(np.array([[0, 0], [2, 0]]), np.array([np.eye(2)] * 2))[0, 1]), 4)
    0.6065
    """
    xx, xy, yy = covariance[..., 0, 0], covariance[..., 0, 1], covariance[..., 1, 1]
    own = xx * yy - xy**2
    own = np.where(own > SINGULAR * (xx + yy) ** 2, own, np.nan)
    xx, xy, yy = ((entry[..., :, None] + entry[..., None, :]) / 2 for entry in (xx, xy, yy))
    dx, dy = (mean[..., :, None, axis] - mean[..., None, :, axis] for axis in (0, 1))
    pooled = xx * yy - xy**2
    separation = ratio(dx * dx * yy - 2 * dx * dy * xy + dy * dy * xx, pooled)
    shape = ratio(np.sqrt(own[..., :, None] * own[..., None, :]), pooled)
    return np.minimum(np.exp(-np.abs(separation) / 8) * np.sqrt(shape), 1)
