"""The features and logits behind each final detection, from the detector's own forward pass."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from mmdet.structures.bbox import get_box_tensor

from a2e2_mm.errors import A2E2Error
from a2e2_mm.plugin.model.heads import Classifier, Listener, as_list

SCORE_TOLERANCE = 1e-2  # Half precision's. In single precision the scores are equal to the bit.


class ImageRois(NamedTuple):
    """One image's distinct RoIs that gave a detection."""

    features: torch.Tensor  # (R, S D) the stages' side by side
    logits: torch.Tensor  # (R, C + 1)
    box_features: torch.Tensor  # (R, D') the input of the last stage's regressor
    of_detection: torch.Tensor  # (detections,)


class RoiTap(Listener):
    """Its hooks only keep references, so nothing here can fail inside the user's forward pass."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier
        self._seen: dict[Any, tuple[Any, Any]] = {}
        extractor = as_list(classifier.model.roi_head.bbox_roi_extractor)[-1]
        self.listen(extractor, lambda inputs, _: self._keep("rois", inputs[1:], None))
        self.listen(classifier.heads[-1].fc_reg, partial(self._keep, "regressor"))
        for stage, layer in enumerate(classifier.layers):
            self.listen(layer, partial(self._keep, stage))

    def _keep(self, key: Any, inputs: Any, output: Any) -> None:
        self._seen[key] = inputs[0], output

    def take(self, samples: list[Any]) -> list[ImageRois | None]:
        """Join the batch just predicted to its RoIs. None stands for an image with no detection."""
        seen, self._seen = self._seen, {}
        return [
            self._join(seen, index, sample) if len(sample.pred_instances) else None
            for index, sample in enumerate(samples)
        ]

    def _join(self, seen: dict[Any, tuple[Any, Any]], index: int, sample: Any) -> ImageRois:
        stages = [seen[stage] for stage in range(len(self.classifier.layers))]
        rois, (box_features, deltas) = seen["rois"][0], seen["regressor"]
        rows = torch.nonzero(rois[:, 0] == index)[:, 0]
        logits = reduce(torch.add, (output[rows] for _, output in stages)) / len(stages)
        found = sample.pred_instances
        distance = (_softmax(logits).T[found.labels] - found.scores[:, None]).abs()
        least, chosen = distance.min(dim=1)
        if least.max() > SCORE_TOLERANCE:
            raise A2E2Error(
                "This head is unsupported for a posterior: its scores are not the softmax of its "
                "fc_cls. Use --no-posterior (posterior=False in the hook)."
            )
        # Confident scores round to the same value, and then the box tells the RoIs apart.
        candidates = distance == least[:, None]
        tied = torch.nonzero(candidates.sum(dim=1) > 1)[:, 0]
        if len(tied):
            centres = self._centres(rois[rows, 1:], deltas[rows], found.labels[tied], sample)
            apart = (centres - _centre(found.bboxes[tied])[:, None]).norm(dim=2)
            chosen[tied] = apart.masked_fill(~candidates[tied], torch.inf).argmin(dim=1)
        distinct, of_detection = chosen.unique(return_inverse=True)
        rows = rows[distinct]
        features = torch.cat([z[rows] for z, _ in stages], dim=1).float()
        return ImageRois(
            features, logits[distinct].float(), box_features[rows].float(), of_detection
        )

    def _centres(
        self, proposals: torch.Tensor, deltas: torch.Tensor, labels: torch.Tensor, sample: Any
    ) -> torch.Tensor:
        """(labels, R, 2): where each RoI puts its box for each label, in the image's pixels."""
        coder = self.classifier.heads[-1].bbox_coder
        deltas = deltas.float().reshape(-1, coder.encode_size)
        blocks = len(deltas) // len(proposals)
        boxes = coder.decode(proposals.repeat_interleave(blocks, 0), deltas, sample.img_shape)
        centres = _centre(get_box_tensor(boxes)).reshape(len(proposals), blocks, 2)
        return centres.transpose(0, 1)[labels % blocks] / centres.new_tensor(sample.scale_factor)


def _softmax(logits: torch.Tensor) -> torch.Tensor:
    # CUDA's autocast takes a softmax in single precision, and the CPU's leaves it as it is.
    return (logits.float() if logits.is_cuda else logits).softmax(dim=1).float()


def _centre(boxes: torch.Tensor) -> torch.Tensor:
    return boxes[:, :2] if boxes.shape[1] == 5 else boxes.reshape(len(boxes), -1, 2).mean(dim=1)
