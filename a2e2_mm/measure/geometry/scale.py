"""What can be said of sizes in pixels, when no GSD is known."""

from __future__ import annotations

import numpy as np

MAX_SCALE_SPREAD = 0.05
MIN_OBJECTS = 20


def within_scene_variance(values: np.ndarray, scene: np.ndarray) -> float:
    """The variance around each scene's own mean, which no change of scale can cause."""
    _, group, count = np.unique(scene, return_inverse=True, return_counts=True)
    residual = values - (np.bincount(group, values) / count)[group]
    freedom = len(values) - len(count)
    return float(residual @ residual / freedom) if freedom >= MIN_OBJECTS // 2 else 0.0


def scale_spread(sides: np.ndarray, scene: np.ndarray, members: list[np.ndarray]) -> float:
    """An upper bound on how much the scale varies between scenes, as a relative deviation.

    A change of scale widens every class, so the tighter classes bound it.
    """
    log_size = np.log(sides).mean(axis=1)
    between = [
        log_size[rows].var(ddof=1) - within_scene_variance(log_size[rows], scene[rows])
        for rows in members
        if len(rows) >= MIN_OBJECTS
    ]
    return float(np.sqrt(max(0, np.quantile(between, 0.25)))) if between else float("nan")
