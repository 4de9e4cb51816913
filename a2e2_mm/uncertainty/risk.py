"""The chance that a detection is wrong, from several signs, weighed on held-out detections."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit


def signs(
    score: np.ndarray, entropy: np.ndarray, box_variance: np.ndarray, novelty: np.ndarray
) -> np.ndarray:
    """(N, 4), each of which rises with the risk."""
    low_score = -logit(score.astype(float).clip(1e-4, 1 - 1e-4))
    return np.column_stack([low_score, entropy, np.log(box_variance), np.log(novelty + 1e-30)])


class Risk:
    """Logistic regression on standardised signs, with a ridge of 1 and no negative weight."""

    def __init__(self, signs: np.ndarray, wrong: np.ndarray) -> None:
        self._mean, self._scale = signs.mean(axis=0), signs.std(axis=0) + 1e-9
        inputs = self._inputs(signs)
        # The weights lean to those of the score alone, which is all there is where none is wrong.
        start = np.r_[logit((wrong.sum() + 1) / (len(wrong) + 2)), 1, np.zeros(signs.shape[1] - 1)]

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            odds, change = inputs @ weights, weights - start
            value = (np.logaddexp(0, odds) - wrong * odds).sum() + change @ change
            return value, (expit(odds) - wrong) @ inputs + 2 * change

        bounds = [(None, None)] + [(0, None)] * signs.shape[1]
        self._weights = minimize(loss, start, jac=True, bounds=bounds).x

    def __call__(self, signs: np.ndarray) -> np.ndarray:
        """(N,) from 0 to 1."""
        return expit(self._inputs(signs) @ self._weights)

    def _inputs(self, signs: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(signs)), (signs - self._mean) / self._scale])
