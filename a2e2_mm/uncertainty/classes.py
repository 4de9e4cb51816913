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
CHUNK = 32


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
        mean, spread = (np.float32(part[rows].T[..., None]) for part in (logits, variance**0.5))
        drawn = mean + spread * _normals(logits.shape[1])  # (K, rows, draws)
        drawn -= drawn.max(axis=0)
        p = np.exp(drawn)
        p /= (norm := p.sum(axis=0))
        total[rows] = entr(p.mean(axis=2)).sum(axis=0)
        aleatoric[rows] = (np.log(norm) - np.einsum("krd,krd->rd", p, drawn)).mean(axis=1)
    return Entropy(total, aleatoric, np.maximum(total - aleatoric, 0))


@lru_cache(maxsize=4)
def _normals(outputs: int) -> np.ndarray:
    """Evenly spread and always the same, so that a detection's result depends on it alone."""
    return ndtri(Sobol(outputs, seed=0).random(DRAWS)).T.astype(np.float32, order="C")[:, None]


def runner_up(found: Predicted) -> np.ndarray:
    """The likeliest class besides the detection's own, or -1 if there is only one."""
    others = found.logits[:, :-1].copy()
    others[np.arange(len(others)), found.label] = -np.inf
    return others.argmax(axis=1) if others.shape[1] > 1 else np.full(len(others), -1)


def tempered_score(found: Predicted, temperature: float) -> np.ndarray:
    p = softmax(found.logits.astype(float) / temperature, axis=1)
    return p[np.arange(len(p)), found.label]


def class_shares(found: Predicted, temperature: float) -> np.ndarray:
    """(N, C) each class's probability, given that the detection is an object."""
    return softmax(found.logits[:, :-1] / np.float32(temperature), axis=1)


def fit_temperature(judged: Judged) -> float:
    """The T that minimises the log loss of softmax(logits / T) as the chance of being right."""

    def loss(log_temperature: float) -> float:
        p = tempered_score(judged, np.exp(log_temperature))
        return -np.log(np.where(judged.right, p, 1 - p) + 1e-9).mean()

    return float(np.exp(minimize_scalar(loss, bounds=(-2, 2), method="bounded").x))
