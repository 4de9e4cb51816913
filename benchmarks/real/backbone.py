"""The benchmarks' backbone. Their many trainings spend most of their time in it."""

from __future__ import annotations

import torch
from huggingface_hub import hf_hub_download
from mmdet.models import ResNet
from mmengine.registry import MODELS
from safetensors.torch import load_file

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k"


@MODELS.register_module()
class QuickResNet18(ResNet):
    """The first three stages, from ImageNet weights, in bfloat16 where the processor has it."""

    def __init__(self) -> None:
        stages = dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(1, 2))
        super().__init__(depth=18, frozen_stages=1, **stages)
        self.to(memory_format=torch.channels_last)

    def init_weights(self) -> None:
        weights = load_file(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors"))
        self.load_state_dict({name: weights[name] for name in self.state_dict()})

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
            maps = super().forward(images.contiguous(memory_format=torch.channels_last))
        return tuple(level.float().contiguous() for level in maps)
