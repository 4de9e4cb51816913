"""Choose the training images to fit on, when there are too many to fit them all."""

from __future__ import annotations

import numpy as np

from a2e2_mm.labels.annotations import Annotations


def fit_subsample(annotations: Annotations, limit: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """About ``limit`` training images, and for each the number of images that it stands for.

    An image's chance follows its part in its classes' objects, so a rare class keeps every image.
    """
    images = np.flatnonzero(annotations.split == "train")
    if len(images) <= limit:
        return images, np.ones(len(images))
    classes = len(annotations.classes)
    cell = annotations.image * classes + annotations.label
    cells = len(annotations.split) * classes
    counts = np.bincount(cell, minlength=cells).reshape(-1, classes)[images]
    totals = np.maximum(counts.sum(axis=0), 1)
    need = np.linalg.norm(counts / totals, axis=1) + 1 / len(images)
    chance = _chances(need, limit)
    # Even steps through images ordered by their rarest class stratify the draw.
    rarest = np.where(counts > 0, totals, np.inf).argmin(axis=1)
    order = np.lexsort((need, rarest))
    steps = np.floor(chance[order].cumsum() + np.random.default_rng(seed).random())
    chosen = np.sort(order[np.diff(steps, prepend=0) > 0])
    return images[chosen], 1 / chance[chosen]


def _chances(need: np.ndarray, total: int) -> np.ndarray:
    """In proportion to ``need``, none above 1, and summing to ``total``."""
    certain = np.zeros(len(need), bool)
    while True:
        chance = np.where(certain, 1, need * (total - certain.sum()) / need[~certain].sum())
        if (chance <= 1).all():
            return chance
        certain |= chance > 1
