"""A small space in which detections that look alike lie close together."""

from __future__ import annotations

import numpy as np

from a2e2_mm.uncertainty.records import Judged

DIMENSIONS = 32


class FeatureSpace:
    """The main directions of the held-out detections' features, each scaled to length 1.

    The unit of distance is the typical one between two right detections of one class.
    """

    def __init__(self, judged: Judged) -> None:
        unit = _unit_length(judged.features)
        self._mean = unit.mean(axis=0)
        centred = unit - self._mean
        self._basis = np.linalg.eigh(centred.T @ centred)[1][:, -DIMENSIONS:]
        right, label = centred[judged.right] @ self._basis, judged.label[judged.right]
        scatter = sum(right[label == c].var(axis=0).sum() * np.mean(label == c) for c in set(label))
        self._basis = self._basis / np.float32(np.sqrt(2 * scatter) + 1e-6)

    def embed(self, features: np.ndarray) -> np.ndarray:
        """(N, K) from (N, D)."""
        return (_unit_length(features) - self._mean) @ self._basis


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(A, B) between the rows of (A, K) and (B, K)."""
    return np.maximum((a**2).sum(axis=1)[:, None] - 2 * a @ b.T + (b**2).sum(axis=1), 0)


def _unit_length(features: np.ndarray) -> np.ndarray:
    return features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-6)
