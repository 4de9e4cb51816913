"""Epistemic variance of a box: a full-covariance Laplace on the regressor's last layer."""

from __future__ import annotations

import numpy as np

from a2e2_mm.evidence.posterior import marginal_likelihood_prior
from a2e2_mm.uncertainty.records import Regressor


class BoxLaplace:
    """With Gaussian noise σ², the weights' covariance is σ² (ZᵀZ + λ I)⁻¹ for every output."""

    def __init__(self, regressor: Regressor, noise: np.ndarray) -> None:
        """``noise`` is the (5,) variance of the relative errors."""
        spectrum, directions = np.linalg.eigh(regressor.gram)
        spectrum = np.maximum(spectrum, 0)
        output_noise = np.mean(noise[:4] / regressor.target_stds**2)
        curvature = np.tile(spectrum / output_noise, (len(regressor.weights), 1))
        ridge = output_noise * marginal_likelihood_prior(curvature, regressor.weights)
        self._whitening = (directions / np.sqrt(spectrum + ridge)).astype(np.float32)
        self.noise = noise

    def leverage(self, features: np.ndarray) -> np.ndarray:
        """(N,) zᵀ (ZᵀZ + λ I)⁻¹ z for each detection."""
        return np.square(features @ self._whitening[:-1] + self._whitening[-1]).sum(axis=1)

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """(N,) leverage for unit length, since a strange object often excites features less."""
        return self.leverage(features) / (np.square(features).sum(axis=1) + 1)

    def variance(self, features: np.ndarray) -> np.ndarray:
        """(N, 5) σ² zᵀ (ZᵀZ + λ I)⁻¹ z, relative to the box's size."""
        return self.leverage(features)[:, None] * self.noise
