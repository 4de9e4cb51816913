"""Where to split a mixed class by size, and how many objects that puts on the wrong side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr

STEPS = 300


class TwoSizes(NamedTuple):
    """Two Gaussians over log size. They share one deviation, as label noise is relative."""

    small: float
    large: float
    deviation: float
    large_share: float

    @property
    def threshold(self) -> float:
        """exp((μ₁ + μ₂) / 2 - σ² logit(π) / (μ₂ - μ₁)), Bayes' rule, kept between the means."""
        shift = self.deviation**2 * logit(self.large_share) / max(self.large - self.small, 1e-9)
        return float(np.exp(np.clip((self.small + self.large) / 2 - shift, self.small, self.large)))

    def misassigned(self, threshold: float) -> float:
        small_above = ndtr((self.small - np.log(threshold)) / self.deviation)
        large_below = ndtr((np.log(threshold) - self.large) / self.deviation)
        return float((1 - self.large_share) * small_above + self.large_share * large_below)


def fit_two_sizes(sizes: np.ndarray, least_deviation: float) -> TwoSizes:
    """Fit (1 - π) N(μ₁, σ²) + π N(μ₂, σ²) to the logs of (N,) sizes, by EM (Dempster, 1977).

    >>> round(fit_two_sizes(np.repeat([40.0, 90.0], 50), 0.05).threshold)
    60
    """
    logs = np.log(sizes)
    is_large = (logs > logs.mean()).astype(float)
    for _ in range(STEPS):
        is_large = is_large.clip(1e-9, 1 - 1e-9)
        small, large = (np.average(logs, weights=w) for w in (1 - is_large, is_large))
        variance = np.mean((1 - is_large) * (logs - small) ** 2 + is_large * (logs - large) ** 2)
        variance, share = max(variance, least_deviation**2, 1e-12), is_large.mean()
        is_large = expit((large - small) * (logs - (small + large) / 2) / variance + logit(share))
    return TwoSizes(float(small), float(large), float(np.sqrt(variance)), float(share))
