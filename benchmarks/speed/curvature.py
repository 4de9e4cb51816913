"""The curvature's kernel against its matrix products alone, in blocks of the same size."""

from __future__ import annotations

from typing import Iterator

import torch

from a2e2_mm.plugin.model.curvature import BLOCK, softmax_curvature
from benchmarks.speed.clocks import Row, medians

ROIS, FEATURES, OUTPUTS = 20_480, 1024, 11


def curvature() -> Iterator[Row]:
    features, logits = torch.rand(ROIS, FEATURES), torch.randn(ROIS, OUTPUTS)
    weights, variance = torch.ones(ROIS), torch.rand(OUTPUTS, ROIS)

    def products() -> None:
        total = torch.zeros(OUTPUTS, FEATURES)
        for v, z in zip(variance.split(BLOCK, dim=1), features.split(BLOCK)):
            total.addmm_(v, z.square())

    ours, bare = medians(lambda: softmax_curvature(features, logits, weights), products, repeats=15)
    work = f"Curvature, {ROIS:,} RoIs × {FEATURES:,} features × {OUTPUTS} outputs"
    yield Row(work, ours, "the float32 products alone, in blocks", bare)
