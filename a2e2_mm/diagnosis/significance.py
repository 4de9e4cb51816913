"""Tests that keep chance, and one unusual scene, from becoming a verdict."""

from __future__ import annotations

import numpy as np
from scipy.special import betainc

from a2e2_mm.measure.resampling import MIN_BLOCKS, ratio

FALSE_DISCOVERY_RATE = 0.05


def p_rate_above(events: np.ndarray, trials: np.ndarray, null: float) -> np.ndarray:
    """The binomial p-value that a rate exceeds ``null``, from counts by block on the first axis.

    The counts shrink by the design effect, so that events bunched in a scene weigh less.
    """
    k, n = events.sum(axis=0), trials.sum(axis=0)
    rate = ratio(k, n)
    effect = np.fmax(ratio(((events - rate * trials) ** 2).sum(axis=0), n * rate * (1 - rate)), 1)
    enough = (events > 0).sum(axis=0) >= MIN_BLOCKS
    return np.where(enough, betainc(np.maximum(k, 1) / effect, (n - k) / effect + 1, null), 1.0)


def discoveries(
    p: np.ndarray, tested: np.ndarray, rate: float = FALSE_DISCOVERY_RATE
) -> np.ndarray:
    """Benjamini and Hochberg's procedure over the ``tested`` entries.

    >>> discoveries(np.array([0.001, 0.03, 0.9]), np.ones(3, bool)).tolist()
    [True, True, False]
    """
    ranked = np.sort(p[tested])
    passing = ranked[ranked <= rate * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)]
    return tested & (p <= passing.max(initial=-1))
