"""A diagonal Laplace posterior on the classifier's last layer.

Shapes: S stages (1 unless a cascade), C classes, background last, D features, M samples, R RoIs.
A dense head has G groups of weights, of which each RoI uses one. In an RoI head G is 1.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from a2e2_mm.evidence import archive

if TYPE_CHECKING:
    from a2e2_mm.evidence.records import Detections, ObjectViews

POSTERIOR_FILE = "posterior.npz"
BIAS_PRIOR = 1.0  # Weak and apart from the weights' prior, which would flatten σ²_b.


@dataclass(frozen=True)
class CloseCalls:
    """The K positive RoIs that the training images' classes came nearest to losing."""

    image: np.ndarray  # (K,) in the annotations
    label: np.ndarray  # (K,)
    rival: np.ndarray  # (K,)
    disagreement: np.ndarray  # (K,) the samples' standard deviation of p(label), against the rival


@dataclass(frozen=True)
class Fit:
    """What a diagnosis needs from the pass over the training images. Its size is free of D."""

    prior_precision: float
    running: bool  # Estimated from training's own RoIs while the weights moved.
    images_fitted: int
    positive_rois: np.ndarray  # (C,)
    weight_variance: np.ndarray  # (C,) the mean σ²_W
    bias_curvature: np.ndarray  # (S, C + 1, C + 1) summed diag(p) - p pᵀ
    fitted_images: np.ndarray  # (F,) in the annotations
    image_curvature: np.ndarray  # (F, S, C) each one's part of that diagonal
    close_calls: CloseCalls
    non_finite_images: tuple[str, ...] = ()  # Left out, since their features are not finite.


@dataclass(frozen=True)
class Posterior:
    fingerprint: str  # Of the weights, classes, training labels and settings behind it.
    weight_curvature: np.ndarray  # (G S, C + 1, D) summed p (1 - p) z²
    weight_samples: np.ndarray  # (M, G S, C + 1, D) offsets from the trained weights
    bias_samples: np.ndarray  # (M, S, C + 1)
    fit: Fit
    basis: np.ndarray | None = None  # (D, 256) what objects' features are projected on, if wider
    objects: ObjectViews | None = None  # Of the fitted images.
    train_detections: Detections | None = None

    def save(self, path: Path) -> None:
        archive.save(self, path)

    @classmethod
    def load(cls, path: Path) -> Posterior:
        from a2e2_mm.evidence.records import Detections, ObjectViews  # Evidence holds a Fit.

        return archive.load(path, cls, Fit, CloseCalls, ObjectViews, Detections)

    @cached_property
    def variance_map(self) -> tuple[np.ndarray, np.ndarray]:
        """A and b, where z² A + b is each logit's variance (Eq. 5).

        z is the stages' features side by side. Shapes are (G S D, C + 1) and (C + 1,).
        """
        stages = len(self.fit.bias_curvature)
        weights = 1 / (self.weight_curvature + self.fit.prior_precision) / stages**2
        biases = bias_variance(np.diagonal(self.fit.bias_curvature, axis1=1, axis2=2))
        return np.hstack(list(weights)).T.astype(np.float32), biases.astype(np.float32)

    @cached_property
    def sample_map(self) -> tuple[np.ndarray, np.ndarray]:
        """A and b, where z A + b is each sample's offset from the logits: (G S D, M, C + 1)."""
        weights = self.weight_samples.transpose(1, 3, 0, 2) / len(self.fit.bias_curvature)
        return np.concatenate(list(weights)), self.bias_samples.mean(axis=1)


def bias_variance(curvature: np.ndarray) -> np.ndarray:
    """σ²_b (Eq. 5), from the (..., stages, C) diagonal. A cascade's logit is its stages' mean.

    >>> bias_variance(np.array([[24.0]])).tolist()
    [0.04]
    """
    return (1 / (curvature + BIAS_PRIOR)).sum(axis=-2) / curvature.shape[-2] ** 2


def marginal_likelihood_prior(curvature: np.ndarray, weights: np.ndarray) -> float:
    """MacKay's fixed point: the precision is the count of well-determined weights over ‖W‖²."""
    prior, norm = 1.0, float(np.square(weights, dtype=float).sum())
    for _ in range(200):
        determined = float((curvature / (curvature + prior)).sum())
        prior, previous = min(max(determined / max(norm, 1e-12), 1e-4), 1e8), prior
        if abs(prior - previous) < 1e-6 * prior:
            break
    return prior


def draw_samples(
    weight_curvature: np.ndarray, bias_curvature: np.ndarray, prior: float, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets of the weights and biases. One seed gives the same normals at every epoch."""
    rng = np.random.default_rng(seed)
    precisions = (
        weight_curvature + prior,
        np.diagonal(bias_curvature, axis1=1, axis2=2) + BIAS_PRIOR,
    )
    weights, biases = (
        rng.standard_normal((count, *p.shape), np.float32) / np.sqrt(p).astype(np.float32)
        for p in precisions
    )
    return weights, biases
