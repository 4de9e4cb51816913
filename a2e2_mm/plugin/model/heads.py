"""Find a detector's last classification layers, and listen to them with torch hooks."""

from __future__ import annotations

from typing import Any, Callable

import torch
from mmengine.model import is_model_wrapper

from a2e2_mm.errors import A2E2Error


def unwrapped(model: Any) -> Any:
    return model.module if is_model_wrapper(model) else model


def as_list(modules: Any) -> list[Any]:
    return list(modules) if isinstance(modules, torch.nn.ModuleList) else [modules]


class Classifier:
    """The linear softmax layer of an RoI head, or one for each stage of a cascade."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.heads = as_list(model.roi_head.bbox_head)
        self.layers = [head.fc_cls for head in self.heads]
        self.classes: int = self.heads[0].num_classes

    @classmethod
    def of(cls, model: Any) -> Classifier | None:
        """None where a head has no single class bias. An error where we would misread it."""
        heads = as_list(getattr(getattr(model, "roi_head", None), "bbox_head", None))
        if not all(isinstance(getattr(head, "fc_cls", None), torch.nn.Linear) for head in heads):
            return None
        classifier = cls(model)
        if problem := classifier._problem():
            raise A2E2Error(
                f"This head is unsupported for a posterior: {problem}. With --no-posterior "
                "(posterior=False in the hook) you still get sizes, confusion and their verdicts."
            )
        return classifier

    def _problem(self) -> str | None:
        for head, layer in zip(self.heads, self.layers):
            loss = head.loss_cls
            if getattr(head, "custom_cls_channels", False) or getattr(loss, "use_sigmoid", False):
                return f"its {type(loss).__name__} is not one softmax over classes and background"
            if layer.bias is None or not _is_affine(layer):
                return f"its fc_cls, a {type(layer).__name__}, does not compute W z + b"
        if len({layer.weight.shape for layer in self.layers}) > 1:
            return "its stages differ in width"
        if "soft" in str(self.model.test_cfg.get("rcnn", {}).get("nms", {}).get("type", "")):
            return "soft-NMS rewrites the scores that tie each detection to its RoI"
        if not getattr(self.model, "train_cfg", None):
            return "the model has no train_cfg to sample RoIs with"
        return None

    def weights(self) -> torch.Tensor:
        """(S, C + 1, D)"""
        return torch.stack([layer.weight.detach() for layer in self.layers]).float().cpu()


@torch.no_grad()
def _is_affine(layer: torch.nn.Linear) -> bool:
    probe = torch.linspace(-1, 2, layer.in_features)[None].to(layer.weight)
    expected = torch.nn.functional.linear(probe, layer.weight, layer.bias)
    return torch.allclose(layer.forward(probe), expected, atol=1e-3, equal_nan=True)


class Listener:
    """Torch hooks that last no longer than a pass, since EMA would copy them with the model."""

    def __init__(self) -> None:
        self._handles: list[Any] = []

    def listen(self, module: torch.nn.Module, callback: Callable[[Any, Any], None]) -> None:
        """``callback`` gets the inputs and the output of each forward."""
        self._handles.append(module.register_forward_hook(lambda _, x, y: callback(x, y)))

    def close(self) -> None:
        while self._handles:
            self._handles.pop().remove()
