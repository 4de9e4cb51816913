"""The features and logits of an RoI head's own forward pass."""

from __future__ import annotations

from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Sequence

import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData

from a2e2_mm.plugin.data.datasets import as_boxes
from a2e2_mm.plugin.model.heads import (
    Found,
    ImageRois,
    PredictionTap,
    Scored,
    as_list,
    centres,
    rois_by_score,
)
from a2e2_mm.plugin.model.tracking import GroundTruth

if TYPE_CHECKING:
    from a2e2_mm.plugin.model.roi_head import RoiClassifier


class RoiTap(PredictionTap):
    def __init__(self, classifier: RoiClassifier) -> None:
        super().__init__()
        self.classifier = classifier
        self._seen: dict[Any, tuple[Any, Any]] = {}  # A module's first input, and its output.
        self._rois: Any = None
        model, head = classifier.model, classifier.heads[-1]
        extractors = as_list(model.roi_head.bbox_roi_extractor)
        self._columns = 5 if "Rotated" in type(extractors[0].roi_layers[0]).__name__ else 4
        self.listen(model.rpn_head, lambda inputs, _: self._keep("maps", inputs, None))
        self.listen(extractors[-1], lambda inputs, _: self._keep("pooled", inputs[1:], None))
        # A mask head may use the same extractor later.
        self.listen(head.fc_cls, lambda *_: setattr(self, "_rois", self._seen["pooled"][0]))
        if head.with_reg:
            self.listen(head.fc_reg, partial(self._keep, "regressor"))
        for stage, layer in enumerate(classifier.layers):
            self.listen(layer, partial(self._keep, stage))

    def _keep(self, key: Any, inputs: Any, output: Any) -> None:
        self._seen[key] = inputs[0], output

    def take(self, samples: Sequence[Any]) -> list[ImageRois | None]:
        self.check()
        return [
            self._join(index, sample) if len(sample.pred_instances) else None
            for index, sample in enumerate(samples)
        ]

    @torch.no_grad()
    def objects(self, samples: Sequence[Any], truth: Sequence[GroundTruth]) -> list[Scored]:
        """Each box is given to the head as an RoI, on the feature maps that the RPN was given."""
        self.check()
        maps = [level.float() for level in self._seen["maps"][0]]
        device, counts = maps[0].device, [len(image.row) for image in truth]
        labels = [torch.as_tensor(image.label, device=device) for image in truth]
        proposals = [
            InstanceData(bboxes=maps[0].new_tensor(as_boxes(image.corners, self._columns)))
            for image in truth
        ]
        if sum(counts):
            results = self.classifier.model.roi_head.predict_bbox(
                x=maps,
                batch_img_metas=[sample.metainfo for sample in samples],
                rpn_results_list=proposals,
                rcnn_test_cfg=None,
            )
            features, logits = self._stages(slice(None))
            boxes = [get_box_tensor(result.bboxes) for result in results]
        else:
            width = sum(layer.in_features for layer in self.classifier.layers)
            features, logits = (
                maps[0].new_zeros(0, n) for n in (width, self.classifier.classes + 1)
            )
            boxes = [proposal.bboxes for proposal in proposals]
        self._seen, self._rois = {}, None
        return [
            Scored(z, s, label, torch.zeros_like(label), self._of_label(box, label))
            for z, s, label, box in zip(features.split(counts), logits.split(counts), labels, boxes)
        ]

    def _of_label(self, boxes: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        head = self.classifier.heads[-1]
        if not (head.with_reg and len(labels)):
            return boxes.new_full((len(labels), 4), torch.nan)
        if head.reg_class_agnostic:
            return boxes
        blocks = boxes.unflatten(1, (self.classifier.classes, -1))
        return blocks[torch.arange(len(labels), device=labels.device), labels]

    def candidates(self, sample: Any) -> Found:
        """The last stage's RoIs of one image's loss, each as a detection of its best class."""
        logits = self._seen[len(self.classifier.layers) - 1][1]
        score, label = logits.float().softmax(dim=1)[:, :-1].max(dim=1)
        rows = torch.arange(len(label), device=label.device)
        boxes = self._regressed(rows, sample)
        return Found(boxes[rows, label % boxes.shape[1]], label, score)

    def _stages(self, rows: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The stages' features side by side, and their mean logits."""
        stages = [self._seen[stage] for stage in range(len(self.classifier.layers))]
        logits = reduce(torch.add, (output[rows] for _, output in stages)) / len(stages)
        return torch.cat([z[rows] for z, _ in stages], dim=1), logits

    def _join(self, index: int, sample: Any) -> ImageRois:
        rows = torch.nonzero(self._rois[:, 0] == index)[:, 0]
        features, logits = self._stages(rows)
        # CUDA's autocast takes a softmax in single precision, and the CPU's leaves it as it is.
        scores = (logits.float() if logits.is_cuda else logits).softmax(dim=1)
        exact, places = logits.dtype == torch.float32, partial(self._centres, rows, sample)
        chosen = rois_by_score(scores, sample.pred_instances, exact, places)
        distinct, of_detection = chosen.unique(return_inverse=True)
        regressor = self._seen.get("regressor")
        box_features = regressor[0][rows[distinct]].float() if regressor else features[distinct, :0]
        return ImageRois(
            features[distinct].float(), logits[distinct].float(), box_features, of_detection
        )

    def _centres(self, rows: torch.Tensor, sample: Any, labels: torch.Tensor) -> torch.Tensor:
        """(labels, R, 2): where each RoI puts its box for each label, in the image's pixels."""
        boxes = self._regressed(rows, sample).transpose(0, 1)
        places = centres(boxes.flatten(0, 1)).unflatten(0, boxes.shape[:2])
        return places[labels % len(boxes)] / places.new_tensor(sample.scale_factor)

    def _regressed(self, rows: torch.Tensor, sample: Any) -> torch.Tensor:
        """(R, 1 | C, columns): each RoI's box, for each class if the regressor tells them apart."""
        head, boxes = self.classifier.heads[-1], self._rois[rows, 1:]
        if not head.with_reg:
            return boxes[:, None]
        coder = head.bbox_coder
        deltas = self._seen["regressor"][1][rows].float().reshape(-1, coder.encode_size)
        blocks = len(deltas) // len(rows)
        boxes = coder.decode(boxes.repeat_interleave(blocks, 0), deltas, sample.img_shape)
        return get_box_tensor(boxes).unflatten(0, (len(rows), blocks))
