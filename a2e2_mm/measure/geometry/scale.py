"""What can be said of sizes in pixels, when no GSD is known."""

from __future__ import annotations

import numpy as np

MAX_SCALE_SPREAD = 0.05
MIN_OBJECTS = 20


def within_scene_variance(values: np.ndarray, scene: np.ndarray) -> float:
    """The pooled variance Σ (v - its scene's mean)² / (n - scenes) of (n,) values, or 0 if few.

    It is the within-group term of a one-way ANOVA, which no change of scale can cause.
    """
    _, group, count = np.unique(scene, return_inverse=True, return_counts=True)
    residual = values - (np.bincount(group, values) / count)[group]
    freedom = len(values) - len(count)
    return float(residual @ residual / freedom) if freedom >= MIN_OBJECTS // 2 else 0.0


def scale_spread(sides: np.ndarray, scene: np.ndarray, members: list[np.ndarray]) -> float:
    """An upper bound on how much the scale varies between scenes, as a relative deviation.

    For each class, take Var(log size) less its part within scenes. A change of scale adds to this
    in every class, so the result is the root of the lower quartile; NaN with no large class.
    ``sides`` is (n, 2), ``scene`` is (n,), and ``members`` holds the rows of each class.
    """
    log_size = np.log(sides).mean(axis=1)
    between = [
        log_size[rows].var(ddof=1) - within_scene_variance(log_size[rows], scene[rows])
        for rows in members
        if len(rows) >= MIN_OBJECTS
    ]
    return float(np.sqrt(max(0, np.quantile(between, 0.25)))) if between else float("nan")
