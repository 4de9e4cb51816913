"""All trainings after the picks keep the start's backbone, so it runs only once on each image."""

from __future__ import annotations

import zlib

import torch
from mmengine.registry import MODELS

from benchmarks.real.backbone import QuickResNet18

FEATURES: dict[int, list[torch.Tensor]] = {}


@MODELS.register_module()
class StartBackbone(QuickResNet18):
    def __init__(self) -> None:
        super().__init__(frozen_stages=3)

    def _frozen(self, image: torch.Tensor) -> list[torch.Tensor]:
        key = zlib.crc32(image.contiguous().numpy())
        if key not in FEATURES:
            FEATURES[key] = super()._frozen(image)
        return FEATURES[key]
