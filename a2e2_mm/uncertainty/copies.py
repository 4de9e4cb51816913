"""Copies of an image, known by their content after renaming, re-encoding, resizing or turning."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

THUMBNAIL_SIDE = 16
TOLERANCE = 4  # Of 255, in every cell of the thumbnail.


def signature(thumbnail: np.ndarray) -> np.ndarray:
    """A grey thumbnail stretched to 0..255, so that small objects on empty ground still count."""
    values = np.nan_to_num(thumbnail).astype(float)
    return np.round((values - values.min()) / (np.ptp(values) or 1) * 255).astype(np.uint8)


class KnownImages:
    def __init__(self, signatures: np.ndarray) -> None:
        self._tree = cKDTree(signatures.reshape(-1, THUMBNAIL_SIDE**2))

    def hold(self, signatures: np.ndarray) -> np.ndarray:
        """(N,) whether each of (N, S, S) signatures is known, as it is or turned or mirrored."""
        sides = signatures, signatures[:, ::-1]
        poses = np.array([np.rot90(side, turns, (1, 2)) for side in sides for turns in range(4)])
        points = poses.reshape(8, len(signatures), THUMBNAIL_SIDE**2)
        distance, _ = self._tree.query(points, p=np.inf, distance_upper_bound=TOLERANCE + 0.5)
        return np.isfinite(distance).any(axis=0)
