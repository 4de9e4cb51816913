"""Entropy over all classes and background, split by BALD, in nats."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import entr, ndtri, softmax
from scipy.stats.qmc import Sobol

from a2e2_mm.uncertainty.records import Judged, Predicted

DRAWS = 256
CHUNK = 256


class Entropy(NamedTuple):
    total: np.ndarray
    aleatoric: np.ndarray
    epistemic: np.ndarray


def class_entropy(logits: np.ndarray, variance: np.ndarray) -> Entropy:
    """(N,) H[E p], E H[p] and their difference, for p = softmax of (N, K) Gaussian logits.

    The difference is BALD (Houlsby et al., 2011).

    >>> [round(float(part[0]), 2) for part in class_entropy(np.zeros((1, 2)), np.full((1, 2), 2.0))]
    [0.69, 0.46, 0.23]
    """
    total, aleatoric = np.zeros((2, len(logits)))
    for start in range(0, len(logits), CHUNK):
        rows = slice(start, start + CHUNK)
        p = softmax(logits[rows] + np.sqrt(variance[rows]) * _normals(logits.shape[1]), axis=2)
        total[rows] = entr(p.mean(axis=0)).sum(axis=1)
        aleatoric[rows] = entr(p).sum(axis=2).mean(axis=0)
    return Entropy(total, aleatoric, np.maximum(total - aleatoric, 0))


@lru_cache(maxsize=4)
def _normals(outputs: int) -> np.ndarray:
    """Evenly spread and always the same, so that a detection's result depends on it alone."""
    return ndtri(Sobol(outputs, seed=0).random(DRAWS)).astype(np.float32)[:, None]


def runner_up(found: Predicted) -> np.ndarray:
    """The likeliest class besides the detection's own, or -1 if there is only one."""
    others = found.logits[:, :-1].copy()
    others[np.arange(len(others)), found.label] = -np.inf
    return others.argmax(axis=1) if others.shape[1] > 1 else np.full(len(others), -1)


def tempered_score(found: Predicted, temperature: float) -> np.ndarray:
    p = softmax(found.logits.astype(float) / temperature, axis=1)
    return p[np.arange(len(p)), found.label]


def fit_temperature(judged: Judged) -> float:
    """The T that minimises the log loss of softmax(logits / T) as the chance of being right."""

    def loss(log_temperature: float) -> float:
        p = tempered_score(judged, np.exp(log_temperature))
        return -np.log(np.where(judged.right, p, 1 - p) + 1e-9).mean()

    return float(np.exp(minimize_scalar(loss, bounds=(-2, 2), method="bounded").x))
