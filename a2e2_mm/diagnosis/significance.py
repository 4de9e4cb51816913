"""Standard scores, which keep chance and one unusual scene from becoming a verdict.

A standard score z says by how many standard errors a measurement exceeds its threshold.
"""

from __future__ import annotations

import numpy as np


def sum_score(*parts: tuple[np.ndarray, np.ndarray | float]) -> float:
    """Is a sum over objects above zero? Each part is the objects' scenes (n,) and their terms.

    With d the sum within each of S scenes, z = Σd / √((1 + 1/S) Σd²). Whatever the objects of a
    scene share, it counts once, so z stays below √S. This is a self-normalised sum (Efron, JASA
    1969), with one more scene of the average size for caution.

    >>> sum_score((np.repeat([0, 1, 2], 10), 0.5))
    1.5
    """
    scene = np.concatenate([scenes for scenes, _ in parts])
    terms = np.concatenate([np.broadcast_to(values, scenes.shape) for scenes, values in parts])
    by_scene = np.bincount(np.unique(scene, return_inverse=True)[1], terms)
    spread = by_scene @ by_scene * (1 + 1 / max(len(by_scene), 1))
    return float(by_scene.sum() / np.sqrt(spread)) if spread > 0 else 0.0


def count_score(count: np.ndarray | float, threshold: float) -> np.ndarray:
    """Is a count above a threshold? z = 2 (√count − √threshold), as for a Poisson count.

    >>> float(count_score(25, 16))
    2.0
    """
    return 2 * (np.sqrt(count) - np.sqrt(threshold))


def effective_count(scene: np.ndarray) -> float:
    """How many independent events these are worth, given each one's scene: (Σk)² / Σk² (Kish).

    >>> effective_count(np.array([0, 1, 2])), effective_count(np.array([7, 7, 7]))
    (3.0, 1.0)
    """
    by_scene = np.unique(scene, return_counts=True)[1]
    return float(len(scene) ** 2 / max(by_scene @ by_scene, 1))
