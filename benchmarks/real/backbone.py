"""The benchmarks' backbone. Their many trainings would spend most of their time in a stock one."""

from __future__ import annotations

import zlib
from typing import Literal

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from mmdet.models import ResNet
from mmengine.registry import MODELS
from safetensors.torch import load_file

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors"
# By image and weights. All trainings of a process share them: 6 GB for the three sets.
FROZEN_MAPS: dict[tuple[int, ...], list[torch.Tensor]] = {}


@MODELS.register_module()
class QuickResNet18(ResNet):
    """Three stages, of which a CPU runs the frozen ones only once on each image.

    It starts from ImageNet weights, and computes in bfloat16 where the processor has that.
    """

    def __init__(self, frozen_stages: Literal[2, 3] = 2) -> None:
        stages = dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(1, 2))
        super().__init__(depth=18, frozen_stages=frozen_stages, **stages)
        self.to(memory_format=torch.channels_last)

    def init_weights(self) -> None:
        weights = load_file(
            try_to_load_from_cache(*IMAGENET_WEIGHTS) or hf_hub_download(*IMAGENET_WEIGHTS)
        )
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if images.is_cuda:  # There the frozen stages cost less than looking an image up.
            return super().forward(images)
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            each = (self._frozen(image[None]) for image in images)
            maps = [torch.cat([own.float() for own in level]) for level in zip(*each)]
            if self.frozen_stages == 2:
                maps.append(self.layer3(maps[0]))
        return tuple(level.float().contiguous() for level in maps)

    def _frozen(self, image: torch.Tensor) -> list[torch.Tensor]:
        last = getattr(self, f"layer{self.frozen_stages}")[-1].norm2.weight
        key = tuple(zlib.crc32(part.detach().contiguous().numpy()) for part in (image, last))
        if key not in FROZEN_MAPS:
            stem = self.conv1(image.contiguous(memory_format=torch.channels_last))
            maps = [self.layer2(self.layer1(self.maxpool(self.relu(self.norm1(stem)))))]
            if self.frozen_stages == 3:
                maps.append(self.layer3(maps[0]))
            FROZEN_MAPS[key] = [level.half() for level in maps]
        return FROZEN_MAPS[key]
