"""Total entropy and mutual information of a two-class prediction (Eq. 3 and 4), in nats."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.special import entr, expit, ndtr

# The table's axes are the gap as the posterior moderates it, and log(1 + variance).
GAP_STEP, GAPS = 1 / 24, 385
SPREAD_STEP, SPREADS = 0.09, 160


def binary_entropy(p: np.ndarray) -> np.ndarray:
    return entr(p) + entr(1 - p)


def sampled(gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The paper's estimate, from M samples of the logit gap along the first axis."""
    p = expit(gaps)
    total = binary_entropy(p.mean(axis=0))
    return total, np.maximum(total - binary_entropy(p).mean(axis=0), 0)


def exact(gap: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The limit of infinitely many samples, to 1e-4: the logit gap is a 1-D Gaussian.

    >>> [round(float(x[0]), 3) for x in exact(np.array([0.0]), np.array([4.0]))]
    [0.693, 0.231]
    """
    u = np.minimum(np.abs(gap) / _moderation(variance) / GAP_STEP, GAPS - 1.001)
    v = np.minimum(np.log1p(variance) / SPREAD_STEP, SPREADS - 1.001)
    row, column = u.astype(np.int32), v.astype(np.int32)
    u -= row
    v -= column
    at = row * SPREADS + column

    def interpolate(table: np.ndarray) -> np.ndarray:
        near = table[at] * (1 - v) + table[at + 1] * v
        far = table[at + SPREADS] * (1 - v) + table[at + SPREADS + 1] * v
        return near * (1 - u) + far * u

    total, information = _tables()
    return interpolate(total), interpolate(information)


def _moderation(variance: np.ndarray) -> np.ndarray:
    return np.sqrt(1 + np.pi / 8 * variance)


@lru_cache(maxsize=None)
def _tables() -> tuple[np.ndarray, np.ndarray]:
    """Integrate once on a grid, since a large set needs tens of millions of values."""
    columns = []
    for variance in np.expm1(np.arange(SPREADS) * SPREAD_STEP):
        gap = np.arange(GAPS)[:, None] * GAP_STEP * _moderation(variance)
        loser, aleatoric = _integrate(gap, np.sqrt(variance))
        total = binary_entropy(loser)
        columns.append((total, np.maximum(total - aleatoric, 0)))
    total, information = np.array(columns, np.float32).transpose(1, 2, 0)
    return total.ravel(), information.ravel()


def _integrate(gap: np.ndarray, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean probability of the losing class, and the mean entropy.

    The nodes follow whichever is narrower, the Gaussian or the logistic curve.
    """
    nodes: np.ndarray
    if deviation < 1:
        nodes, weights = np.polynomial.hermite_e.hermegauss(16)
        loser = expit(-(gap + deviation * nodes))
        return loser @ weights / weights.sum(), binary_entropy(loser) @ weights / weights.sum()
    nodes, step = np.linspace(-20, 20, 51, retstep=True)
    p, standard = expit(nodes), (nodes - gap) / deviation
    density = np.exp(-(standard**2) / 2) / (deviation * np.sqrt(2 * np.pi))
    return ndtr(standard) @ (p * (1 - p)) * step, density @ binary_entropy(p) * step
