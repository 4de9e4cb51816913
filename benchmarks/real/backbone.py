"""The benchmarks' backbone. Their many trainings would spend most of their time in a stock one."""

from __future__ import annotations

import zlib

import torch
from huggingface_hub import hf_hub_download
from mmdet.models import ResNet
from mmengine.registry import MODELS
from safetensors.torch import load_file

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k"


@MODELS.register_module()
class QuickResNet18(ResNet):
    """Two frozen stages, which training runs once on each image, and a third that learns.

    It starts from ImageNet weights, and computes in bfloat16 where the processor has that.
    """

    def __init__(self) -> None:
        stages = dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(1, 2))
        super().__init__(depth=18, frozen_stages=2, **stages)
        self.to(memory_format=torch.channels_last)
        self._seen: dict[int, torch.Tensor] = {}

    def init_weights(self) -> None:
        weights = load_file(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors"))
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            fine = torch.cat([self._frozen(image[None]) for image in images])
            coarse = self.layer3(fine)
        return fine.float().contiguous(), coarse.float().contiguous()

    def _frozen(self, image: torch.Tensor) -> torch.Tensor:
        key = zlib.crc32(image.contiguous().numpy())
        if key in self._seen:
            return self._seen[key]
        stem = self.conv1(image.contiguous(memory_format=torch.channels_last))
        features = self.layer2(self.layer1(self.maxpool(self.relu(self.norm1(stem)))))
        if self.training:
            self._seen[key] = features
        return features
