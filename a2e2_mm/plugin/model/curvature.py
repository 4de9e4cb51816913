"""The diagonal GGN of a softmax layer, summed over RoIs in memory that does not grow with them."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch

from a2e2_mm.plugin.model.heads import Classifier, Listener

BLOCK = 512  # RoIs. Their squared features stay in cache, and their float32 sums stay accurate.


class Curvature:
    """Σ w p(1 - p) z² for the weights and Σ w (diag p - p pᵀ) for the biases, for each stage."""

    def __init__(self, stages: int, outputs: int, features: int, device: Any = "cpu") -> None:
        self.weight = torch.zeros(stages, outputs, features, dtype=torch.float64, device=device)
        self.bias = torch.zeros(stages, outputs, outputs, dtype=torch.float64, device=device)

    @torch.no_grad()
    def add(
        self, stage: int, features: torch.Tensor, logits: torch.Tensor, weights: torch.Tensor
    ) -> torch.Tensor:
        """Add RoIs, and return their part of the biases' diagonal."""
        with torch.autocast(features.device.type, enabled=False):
            p = logits.float().T.contiguous().softmax(dim=0)
            weighted = p * weights
            variance = weighted * (1 - p)
            blocks = zip(variance.split(BLOCK, dim=1), features.split(BLOCK))
            weight = torch.zeros_like(self.weight[stage])
            for v, z in blocks:
                weight += v @ z.float().square()
            bias = -(weighted @ p.T).double()
            bias.diagonal().copy_(variance.sum(dim=1))
        # AMP's overflowing steps add nothing. A test on the host would wait for the device.
        finite = (weight.sum() + bias.sum()).isfinite()
        self.weight[stage] += torch.where(finite, weight, 0.0)
        self.bias[stage] += torch.where(finite, bias, 0.0)
        return bias.diagonal()


class CurvatureTap(Listener):
    """Adds the RoIs of every loss that the heads compute, weighted as that loss weights them."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier
        device = classifier.layers[0].weight.device
        stages, outputs, features = classifier.weights().shape
        self.curvature = Curvature(stages, outputs, features, device)
        self.positive_rois = torch.zeros(classifier.classes + 1, device=device)
        self.latest: dict[int, tuple[torch.Tensor, ...]] = {}  # Features, logits, labels, weights.
        self._features: Any = None
        for stage, (head, layer) in enumerate(zip(classifier.heads, classifier.layers)):
            self.listen(layer, self._keep_features)
            self.listen(head.loss_cls, partial(self._keep_loss, stage))

    def _keep_features(self, inputs: Any, _: Any) -> None:
        self._features = inputs[0].detach()

    def _keep_loss(self, stage: int, inputs: Any, _: Any) -> None:
        self.latest[stage] = (self._features, *(tensor.detach() for tensor in inputs[:3]))

    def add_latest(self, scale: float = 1.0) -> torch.Tensor:
        """Add the RoIs of the last forward pass, and return their (S, C + 1) bias curvature."""
        added = torch.zeros_like(self.curvature.bias[:, 0])
        for stage, (features, logits, labels, weights) in self.latest.items():
            class_weight = getattr(self.classifier.heads[stage].loss_cls, "class_weight", None)
            if class_weight is not None:
                weights = weights * weights.new_tensor(class_weight)[labels]
            added[stage] = self.curvature.add(stage, features, logits, weights.float() * scale)
            if stage == 0:
                self.positive_rois.index_add_(0, labels, torch.full_like(labels, 1).float() * scale)
        self.latest = {}
        return added
