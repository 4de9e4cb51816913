"""Collapsed, within a class and epistemic: a class too starved to compete.

``bias_curvature`` is (stages, C + 1, C + 1): the sum of diag(p) - p pᵀ, with background last.
"""

from __future__ import annotations

import numpy as np

from a2e2_mm.measure.resampling import ratio


def retention(predicted: np.ndarray, train_count: np.ndarray) -> np.ndarray:
    """A class's share of top-1 predictions over its share of training objects."""
    predicted_share = ratio(predicted, predicted.sum(axis=-1, keepdims=True))
    return ratio(predicted_share, ratio(train_count, train_count.sum()))


def rival_shares(bias_curvature: np.ndarray) -> np.ndarray:
    """(C, C): how each class's curvature is shared among the others, background aside."""
    shared = -bias_curvature.sum(axis=0)[:-1, :-1]
    np.fill_diagonal(shared, 0)
    return ratio(shared, shared.sum(axis=1, keepdims=True))
