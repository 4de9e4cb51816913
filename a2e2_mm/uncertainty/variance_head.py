"""Aleatoric variance of a box: a linear log-variance on frozen features, under the Gaussian NLL."""

from __future__ import annotations

import numpy as np
from scipy.optimize import minimize

from a2e2_mm.uncertainty.records import Predicted

COMPONENTS = 48
OBJECTS_PER_COMPONENT = 8
RIDGES = (1000.0, 250.0, 60.0, 15.0)
FOLDS = 4
REACH = 3.0  # Standard deviations. Far from the held-out objects, a linear head would run wild.
LEAST_VARIANCE = 1e-8


class VarianceHead:
    """Fitted on held-out objects, since the detector has learned its training labels' noise."""

    def __init__(
        self, found: Predicted, errors: np.ndarray, epistemic: np.ndarray, scene: np.ndarray
    ) -> None:
        """``errors`` and ``epistemic`` are (N, 5). The head explains what ``epistemic`` leaves."""
        self._mean = found.features.mean(axis=0, dtype=np.float32)
        centred = found.features - self._mean
        spectrum, directions = np.linalg.eigh(centred.T @ centred / len(centred))
        kept = slice(-min(COMPONENTS, len(centred) // OBJECTS_PER_COMPONENT), None)
        # Between raw and whitened components, so that the ridge holds the faint ones back.
        self._basis = (
            directions[:, kept] / (np.maximum(spectrum[kept], 1e-12) * spectrum[-1]) ** 0.25
        )
        raw = self._raw_inputs(found)
        self._centre, self._reach = raw.mean(axis=0), REACH * raw.std(axis=0)

        inputs, squares = self._inputs(found), np.maximum(errors**2, LEAST_VARIANCE)
        fold = np.unique(scene, return_inverse=True)[1] % FOLDS
        trials = np.empty((len(RIDGES), *errors.shape))
        for trial, ridge in zip(trials, RIDGES):
            for out in (fold == number for number in np.unique(fold)):
                weights = _fit(inputs[~out], squares[~out], epistemic[~out], np.full(5, ridge))
                trial[out] = np.exp(inputs[out] @ weights)
        best = _nll(trials + epistemic, squares).sum(axis=1).argmin(axis=0)
        # What it gives on scenes that it was not fitted on, to set margins and thresholds by.
        self.out_of_fold = trials[best, :, np.arange(5)].T
        self._weights = _fit(inputs, squares, epistemic, np.array(RIDGES)[best])

    def variance(self, found: Predicted) -> np.ndarray:
        """(N, 5) exp(W x), relative to the box's size. x is the features' main components."""
        return np.exp(self._inputs(found) @ self._weights)

    def _raw_inputs(self, found: Predicted) -> np.ndarray:
        log_size = np.log(np.maximum(found.box[:, 2:4], 1))
        return np.hstack([(found.features - self._mean) @ self._basis, 2 * log_size])

    def _inputs(self, found: Predicted) -> np.ndarray:
        inputs = np.clip(self._raw_inputs(found) - self._centre, -self._reach, self._reach)
        return np.column_stack([np.ones(len(inputs)), inputs])


def _nll(variance: np.ndarray, squares: np.ndarray) -> np.ndarray:
    return (np.log(variance) + squares / variance) / 2


def _fit(
    inputs: np.ndarray, squares: np.ndarray, known: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    start = np.zeros((inputs.shape[1], 5))
    start[0] = np.log(squares.mean(axis=0))
    penalty = np.where(np.arange(len(start))[:, None] > 0, ridge, 0)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        aleatoric = np.exp(np.clip(inputs @ weights, -30, 10))
        total = aleatoric + known
        slope = aleatoric / total * (1 - squares / total) / 2
        value = _nll(total, squares).sum() + (penalty * weights**2).sum() / 2
        return value, (inputs.T @ slope + penalty * weights).ravel()

    return minimize(loss, start.ravel(), jac=True, method="L-BFGS-B").x.reshape(start.shape)
