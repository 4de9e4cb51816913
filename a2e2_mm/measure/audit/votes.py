"""What the other objects say that an object's class is: kernel ridge regression, leaving it out.

Shapes: K objects, D features, L landmarks, C classes.
"""

from __future__ import annotations

import numpy as np

LANDMARKS, LANDMARKS_PER_FEATURE = 320, 6  # Both are upper limits.
RIDGE = 1.0  # In units of the mean eigenvalue of the features' scatter matrix.


def kernel_features(features: np.ndarray) -> np.ndarray:
    """(K, L) vectors whose dot products come near to exp(−2 d / mean d), for cosine distances d.

    This is Nyström's method (Williams and Seeger, NeurIPS 2000). The landmarks are evenly spaced
    rows of the (K, D) features. With them a class can have several looks.
    """
    unit = features.astype(np.float32)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    count = min(LANDMARKS, LANDMARKS_PER_FEATURE * unit.shape[1], len(unit))
    landmarks = np.linspace(0, len(unit) - 1, count).round().astype(int)
    distance = np.maximum(1 - unit @ unit[landmarks].T, 0)
    kernel = np.exp(distance * np.float32(-2 / max(distance.mean(), 1e-3)))
    values, vectors = np.linalg.eigh(kernel[landmarks])
    return kernel @ (vectors / np.sqrt(np.maximum(values, 1e-4)))


def left_out_votes(features: np.ndarray, label: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """(K, C) each object's one-hot label, as a weighted ridge regression on the others predicts it.

    With the fit ŷ on all objects and an object's leverage h, that is (ŷ − h y) / (1 − h) (Hastie
    et al., "The Elements of Statistical Learning", 7.10). Each row sums to 1.
    """
    root = np.sqrt(weight / weight.sum()).astype(np.float32)[:, None]
    x = (features - root.T**2 @ features) * root
    y = (label[:, None] == np.arange(label.max() + 1)) * root
    scatter = (x.T @ x).astype(float)
    scatter += (RIDGE * scatter.diagonal().mean() + 1e-9) * np.eye(len(scatter))
    solved = x @ np.linalg.inv(scatter).astype(np.float32)
    leverage = np.minimum((solved * x).sum(axis=1, keepdims=True) + root**2, 0.999)
    fitted = solved @ (x.T @ y) + root * (root.T @ y)
    return (fitted - leverage * y) / (1 - leverage) / root
