"""A Gaussian over the two sides of each class, in every bootstrap draw."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.measure.resampling import Bootstrap, ratio


@dataclass(frozen=True)
class Gaussians:
    count: np.ndarray  # (C,)
    blocks: np.ndarray  # (C,) that hold the class
    mean: np.ndarray  # (draws, C, 2)
    covariance: np.ndarray  # (draws, C, 2, 2) the sample covariance, NaN below two objects


def fit_gaussians(
    sides: np.ndarray, label: np.ndarray, image: np.ndarray, classes: int, bootstrap: Bootstrap
) -> Gaussians:
    """Each class's μ = E[s] and Σ = n/(n-1) (E[ssᵀ] - μμᵀ), which the paper's Eq. 2 compares.

    ``sides`` s is (n, 2), and ``label`` and ``image`` are (n,). E weighs objects as the draw does.
    """
    count = np.bincount(label, minlength=classes)
    # Moments about one of the class's own boxes are exactly zero when all its boxes are equal.
    origin = np.zeros((classes, 2))
    origin[label] = sides
    x, y = (sides - origin[label]).T
    by_block = [
        bootstrap.tally(image, label, classes, v) for v in (None, x, y, x * x, x * y, y * y)
    ]
    weight, *sums = map(bootstrap.totals, by_block)
    moments = ratio(np.stack(sums, axis=-1), weight[..., None])
    mean, squares = moments[..., :2], moments[..., [[2, 3], [3, 4]]]
    covariance = squares - mean[..., :, None] * mean[..., None, :]
    covariance *= ratio(count, count - 1)[:, None, None]
    return Gaussians(count, (by_block[0] > 0).sum(axis=0), mean + origin, covariance)
