"""Heterogeneity, within a class and aleatoric: its spread in size, over the labels' own noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np

from a2e2_mm.measure.geometry.gaussians import Gaussians
from a2e2_mm.measure.resampling import ratio

MIN_OBJECTS = 30  # For a class to set the floor unasked.


@dataclass(frozen=True)
class Dispersion:
    cv: np.ndarray  # (draws, C, 2)
    floor: np.ndarray  # (draws, 2)
    floor_weights: np.ndarray  # (C, 2) each class's share in the floor

    @property
    def excess(self) -> np.ndarray:
        return self.cv - self.floor[:, None]


def dispersion(gaussians: Gaussians, references: Sequence[int]) -> Dispersion:
    """The coefficient of variation CV = σ/μ of each class and side (Huang and Mayer, section 3.3).

    Returns:
        The CVs with their noise floor: the mean CV of the ``references``, which are classes of one
        type, or without any, that of the typical classes.
    """
    variance = np.maximum(np.diagonal(gaussians.covariance, axis1=-2, axis2=-1), 0)
    cv = np.sqrt(variance) / gaussians.mean
    if references:
        weights = np.zeros_like(cv[0])
        weights[list(references)] = np.isfinite(cv[0, list(references)])
    else:
        weights = _typical(cv[0], gaussians.count) * gaussians.count[:, None]
    weights = ratio(weights, weights.sum(axis=0))
    return Dispersion(cv, (np.nan_to_num(cv) * weights).sum(axis=1), weights)


def _typical(cv: np.ndarray, count: np.ndarray) -> np.ndarray:
    """The classes that are not clearly wider than the median class, so the floor errs high."""
    populous = count >= MIN_OBJECTS
    if populous.sum() < 2:
        return np.zeros(cv.shape, bool)
    median = np.sort(cv[populous], axis=0)[(populous.sum() - 1) // 2]
    standard_error = median / np.sqrt(2 * np.maximum(count, 1))[:, None]
    return populous[:, None] & (cv <= median + 2 * standard_error)
