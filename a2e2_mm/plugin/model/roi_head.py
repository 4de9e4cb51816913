"""The linear softmax layer of an RoI head, or one for each stage of a cascade."""

from __future__ import annotations

from contextlib import closing
from functools import partial
from typing import Any, Iterator, Sequence

import torch
from mmdet.models import FPN, ResNet

from a2e2_mm.plugin.model.curvature import CurvatureTap, softmax_curvature
from a2e2_mm.plugin.model.heads import Classifier, Fitted, Scored, UnreadableHead, as_list
from a2e2_mm.plugin.model.roi_tap import RoiTap
from a2e2_mm.plugin.model.training_pass import TrainingImage, state_kept
from a2e2_mm.plugin.runtime.isolation import seed_everything


class RoiClassifier(Classifier):
    def __init__(self, model: Any) -> None:
        self.model = model
        self.heads = as_list(getattr(model.roi_head, "bbox_head", None))
        self.layers = [getattr(head, "fc_cls", None) for head in self.heads]
        nms = (model.test_cfg or {}).get("rcnn", None) or {}
        self._nms = nms.get("nms", {})
        if problem := self._problem():
            raise UnreadableHead(problem)
        self.classes, self.nms_iou = self.heads[0].num_classes, self._nms.get("iou_threshold", 0.5)

    def _problem(self) -> str | None:
        for head, layer in zip(self.heads, self.layers):
            if not isinstance(layer, torch.nn.Linear):
                return f"its {type(head).__name__} has no linear classification layer"
            loss = head.loss_cls
            if getattr(head, "custom_cls_channels", False) or getattr(loss, "use_sigmoid", False):
                return f"its {type(loss).__name__} is not one softmax over classes and background"
            if layer.bias is None or not _is_affine(layer):
                return f"its fc_cls, a {type(layer).__name__}, does not compute W z + b"
        if len({layer.weight.shape for layer in self.layers}) > 1:
            return "its stages differ in width"
        if "soft" in str(self._nms.get("type", "")):
            return "soft-NMS rewrites the scores that tie each detection to its RoI"
        if not (getattr(self.model, "train_cfg", None) and getattr(self.model, "rpn_head", None)):
            return "the model has no train_cfg and RPN to sample RoIs with"
        return None

    def weights(self) -> torch.Tensor:
        return torch.stack([layer.weight.detach() for layer in self.layers]).float().cpu()

    def curvature_tap(self) -> RoiCurvatureTap:
        return RoiCurvatureTap(self)

    def prediction_tap(self) -> RoiTap:
        return RoiTap(self)

    def losses(self, batch: Sequence[TrainingImage]) -> Iterator[TrainingImage]:
        """Yield each image with finite feature maps, once the RoI head's loss has run on it."""
        model = self.model
        maps = _feature_maps(model, torch.cat([image.inputs for image in batch]))
        sums = torch.stack([level.sum(dim=(1, 2, 3)) for level in maps])
        finite = sums.isfinite().all(dim=0).tolist()
        if not all(finite):
            maps = tuple(level.nan_to_num(0, 0, 0) for level in maps)
        # The proposals of training, without the cost of the RPN's own loss.
        proposals = model.rpn_head.predict_by_feat(
            *model.rpn_head(maps),
            batch_img_metas=[image.sample.metainfo for image in batch],
            cfg=model.train_cfg.get("rpn_proposal", model.test_cfg.rpn),
        )
        for at, image in enumerate(batch):
            if finite[at]:
                seed_everything(image.seed)
                own = tuple(level[at : at + 1] for level in maps)
                with state_kept(model.roi_head):
                    model.roi_head.loss(own, [proposals[at]], [image.sample])
                yield image

    def fit_batch(
        self, batch: Sequence[TrainingImage], tap: RoiCurvatureTap
    ) -> Iterator[tuple[TrainingImage, Fitted | None]]:
        parts: dict[int, tuple[Any, ...]] = {}
        with closing(RoiTap(self)) as forward:
            for image in self.losses(batch):
                last_stage = tap.latest.get(len(self.layers) - 1)
                curvature = tap.add_latest(image.scale)
                if last_stage:
                    features, logits, labels, _ = last_stage
                    found = forward.candidates(image.sample)
                    sampled = Scored(features, logits, labels, torch.zeros_like(labels), found.box)
                    parts[image.image] = curvature, sampled, found
                else:
                    parts[image.image] = ()
            objects = forward.objects([i.sample for i in batch], [i.truth for i in batch])
        for image, own in zip(batch, objects):
            if image.image not in parts:
                yield image, None
            elif parts[image.image]:
                curvature, sampled, found = parts[image.image]
                yield image, Fitted(curvature, sampled, own, found)


class RoiCurvatureTap(CurvatureTap):
    """Adds the RoIs of every loss that the heads compute, weighted as that loss weights them."""

    def __init__(self, classifier: RoiClassifier) -> None:
        super().__init__(classifier, stages=len(classifier.layers))
        self.latest: dict[int, tuple[torch.Tensor, ...]] = {}  # Features, logits, labels, weights.
        self._features: Any = None
        self._class_weights = {}
        for stage, (head, layer) in enumerate(zip(classifier.heads, classifier.layers)):
            self.listen(layer, self._keep_features)
            self.listen(head.loss_cls, partial(self._keep_loss, stage))
            if (weights := getattr(head.loss_cls, "class_weight", None)) is not None:
                self._class_weights[stage] = torch.as_tensor(weights, device=classifier.device)

    def _keep_features(self, inputs: Any, _: Any) -> None:
        self._features = inputs[0].detach()

    def _keep_loss(self, stage: int, inputs: Any, _: Any) -> None:
        self.latest[stage] = (self._features, *(tensor.detach() for tensor in inputs[:3]))

    @torch.no_grad()
    def add_latest(self, scale: float = 1.0) -> torch.Tensor:
        self.check()
        latest, self.latest = self.latest, {}
        weight, bias = torch.zeros_like(self.weight), torch.zeros_like(self.bias)
        for stage, (features, logits, labels, weights) in latest.items():
            if stage in self._class_weights:
                weights = weights * self._class_weights[stage][labels]
            weight[stage], bias[stage] = softmax_curvature(features, logits, weights.float())
        labels = latest[0][2] if latest else self.bias.new_zeros(0, dtype=torch.long)
        return self.add(weight, bias, labels, scale)


def _feature_maps(model: Any, inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """On a CPU, channels last is a quarter faster. Only the plain ResNet is known to accept it."""
    backbone = model.backbone
    plain = type(backbone) is ResNet and not (backbone.dcn or backbone.plugins)
    if plain and type(getattr(model, "neck", None)) is FPN and inputs.device.type == "cpu":
        inputs = inputs.contiguous(memory_format=torch.channels_last)
    return tuple(level.contiguous() for level in model.extract_feat(inputs))


@torch.no_grad()
def _is_affine(layer: torch.nn.Linear) -> bool:
    probe = torch.linspace(-1, 2, layer.in_features)[None].to(layer.weight)
    expected = torch.nn.functional.linear(probe, layer.weight, layer.bias)
    return torch.allclose(layer.forward(probe), expected, atol=1e-3, equal_nan=True)
