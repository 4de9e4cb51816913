"""The diagonal GGN of a classification layer, in memory that does not grow with the RoIs.

The GGN (generalised Gauss-Newton matrix) of a last layer is the Hessian of the summed loss, in
expectation over the model's own labels (Martens 2020, "New Insights and Perspectives on the
Natural Gradient Method"). So it needs no gradient, and no label but for an RoI's weight.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch.nn.functional import logsigmoid

from a2e2_mm.plugin.model.heads import Classifier, Listener

BLOCK = 512  # RoIs. Their squared features stay in cache, and their float32 sums stay accurate.
LARGEST_LOGIT = 15.0  # Beyond it the curvature is nil, and its terms would underflow.


def softmax_curvature(
    features: torch.Tensor, logits: torch.Tensor, weights: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Σ w p (1 - p) z² for the weights, (C + 1, D), and Σ w (diag p - p pᵀ) for the biases.

    The sums run over R RoIs with (R, D) features z, (R, C + 1) logits and (R,) loss weights w.
    """
    with torch.autocast(features.device.type, enabled=False):
        p = logits.float().T.contiguous().softmax(dim=0)
        weighted = p * weights
        variance = weighted * (1 - p)
        weight = p.new_zeros((len(p), features.shape[1]), dtype=torch.float64)
        for v, z in zip(variance.split(BLOCK, dim=1), features.split(BLOCK)):
            weight += v @ z.float().square()
        bias = -(weighted @ p.T).double()
        bias.diagonal().copy_(variance.sum(dim=1))
    return weight, bias


def focal_curvature(
    logits: torch.Tensor, gamma: float, alpha: float | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The focal loss's expected second derivative h at each logit, and the probability q behind it.

    With p the sigmoid, a positive costs L₁ = -α (1 - p)^γ log p and a negative costs
    L₀ = -(1 - α) p^γ log(1 - p) (Lin et al. 2017). The logit is the best one for a share
    q = L₀' / (L₀' - L₁') of positives, so q is the model's own probability, and
    h = q L₁'' + (1 - q) L₀''. With γ = 0 and no α, q is p and h is p (1 - p).
    """

    def derivatives(p: torch.Tensor, rest: torch.Tensor, log_p: torch.Tensor, scale: float) -> Any:
        focus, term = scale * rest**gamma, gamma * p * log_p
        return focus * (rest - term), focus * (
            term * (rest - gamma * p) + (2 * gamma + 1) * p * rest
        )

    logits = logits.float().clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
    p, rest, log_p = logits.sigmoid(), (-logits).sigmoid(), logsigmoid(logits)
    scales = (1.0, 1.0) if alpha is None else (alpha, 1 - alpha)
    pull, of_positive = derivatives(p, rest, log_p, scales[0])
    push, of_negative = derivatives(rest, p, logsigmoid(-logits), scales[1])
    q = push / (push + pull)
    return q * of_positive + pull / (push + pull) * of_negative, q


def convolution_curvature(
    layer: torch.nn.Conv2d, inputs: torch.Tensor, curvature: torch.Tensor
) -> torch.Tensor:
    """Σ h z² over images and cells, shaped as the layer's weight. z is the patch under the kernel.

    ``curvature`` is h, shaped as the layer's output. The sum is the weight gradient of the same
    convolution on squared inputs, so no patch is ever unfolded.
    """
    geometry = layer.stride, layer.padding, layer.dilation
    squared = inputs.float().square()
    return torch.nn.grad.conv2d_weight(squared, layer.weight.shape, curvature, *geometry)


class CurvatureTap(Listener, ABC):
    """Sums the curvature of the forward passes that it hears, on the model's device."""

    def __init__(self, classifier: Classifier, stages: int) -> None:
        super().__init__()
        self.classifier = classifier
        outputs = classifier.classes + 1
        self.weight, self.bias, self.positive_rois = (
            torch.zeros(shape, dtype=torch.float64, device=classifier.device)
            for shape in (classifier.weights().shape, (stages, outputs, outputs), (outputs,))
        )

    @abstractmethod
    def add_latest(self) -> Any:
        """Add the last forward pass."""

    def add(
        self, weight: torch.Tensor, bias: torch.Tensor, labels: torch.Tensor, scale: float
    ) -> torch.Tensor:
        """Return the (S, C + 1) part of the biases' diagonal. If that is NaN, nothing was added."""
        # A test on the host would wait for the device.
        finite = (weight.sum() + bias.sum()).isfinite()
        self.weight.add_(torch.where(finite, weight, 0.0), alpha=scale)
        self.bias.add_(torch.where(finite, bias, 0.0), alpha=scale)
        self.positive_rois.index_add_(0, labels, finite.double().expand(len(labels)), alpha=scale)
        return torch.where(finite, scale * bias.diagonal(dim1=1, dim2=2), torch.nan)
