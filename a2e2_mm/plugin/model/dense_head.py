"""The last classification convolution of a one-stage detector, under a sigmoid loss.

Each anchor has its own weights, and so has each level that does not share the convolution. These
are the groups. A class has a bias in every group, and the posterior is on one shift of them all.
"""

from __future__ import annotations

import inspect
from collections import deque
from contextlib import closing
from functools import partial
from typing import Any, Iterator, Sequence

import numpy as np
import torch
from mmcv.ops import box_iou_rotated
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead

from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.plugin.data.datasets import as_boxes
from a2e2_mm.plugin.model.curvature import CurvatureTap, convolution_curvature, focal_curvature
from a2e2_mm.plugin.model.heads import (
    Classifier,
    Fitted,
    Found,
    ImageRois,
    Listener,
    PredictionTap,
    Scored,
    UnreadableHead,
    rois_by_score,
)
from a2e2_mm.plugin.model.tracking import GroundTruth
from a2e2_mm.plugin.model.training_pass import TrainingImage
from a2e2_mm.plugin.runtime.isolation import undisturbed

SAME_OBJECT, NEAR_OBJECT = 0.5, 0.3  # IoU of a detection with a ground-truth box.
LARGEST_TABLE = 2**22  # Detections times RoIs that are compared at once.


class DenseClassifier(Classifier):
    def __init__(self, model: Any) -> None:
        heads = [module for module in model.modules() if isinstance(module, BaseDenseHead)]
        if not heads:
            raise UnreadableHead("this detector has neither an RoI head nor a dense head")
        # Where heads refine one another, the last one gives the scores.
        self.model, self.head = model, heads[-1]
        self.gamma, self.alpha = _focus(getattr(self.head, "loss_cls", None))
        self.strides = [stride[0] for stride in self.head.prior_generator.strides]
        self.of_level = self._convolutions()
        self.layers = list(dict.fromkeys(self.of_level))
        self.classes = self.head.num_classes
        self.anchors = self.layers[0].out_channels // self.classes
        self.nms_iou = (self.head.test_cfg or {}).get("nms", {}).get("iou_threshold", 0.5)

    def _convolutions(self) -> list[Any]:
        """For each level, the one whose very output the head returns as its class scores."""
        head, outputs = self.head, []
        with closing(Listener()) as listener, undisturbed(head):
            for module in head.modules():
                if type(module) is torch.nn.Conv2d and module.groups == 1:
                    listener.listen(module, partial(lambda m, _, y: outputs.append((m, y)), module))
            probe = next(head.parameters()).new_zeros(1, head.in_channels, 4, 4)
            scores = head(tuple(probe for _ in self.strides))[0]
        layers = [module for level in scores for module, output in outputs if output is level]
        if len(layers) != len(self.strides) or len({layer.weight.shape for layer in layers}) > 1:
            raise UnreadableHead(
                f"the scores of its {type(head).__name__} are not one convolution's"
            )
        return layers

    def weights(self) -> torch.Tensor:
        weights = torch.cat([layer.weight.detach() for layer in self.layers])
        return self.by_group(weights).float().cpu()

    def by_group(self, kernels: torch.Tensor) -> torch.Tensor:
        """The layers' kernels, one after another, as (G, C + 1, D) with 0 for background."""
        grouped = kernels.reshape(len(self.layers) * self.anchors, self.classes, -1)
        return torch.nn.functional.pad(grouped, (0, 0, 0, 1))

    def listen_to_levels(self, listener: Listener) -> deque[tuple[torch.Tensor, torch.Tensor]]:
        """It will hold each level's input and output, from the latest forward pass."""
        levels: deque[tuple[torch.Tensor, torch.Tensor]] = deque(maxlen=len(self.of_level))
        for layer in self.layers:
            listener.listen(layer, lambda x, y: levels.append((x[0].detach(), y.detach())))
        return levels

    def curvature_tap(self) -> DenseCurvatureTap:
        return DenseCurvatureTap(self)

    def prediction_tap(self) -> DenseTap:
        return DenseTap(self)

    def fit_batch(
        self, batch: Sequence[TrainingImage], tap: DenseCurvatureTap
    ) -> Iterator[tuple[TrainingImage, Fitted | None]]:
        """It predicts, since a dense loss holds collectives that uneven shares would hang in."""
        inputs, samples = torch.cat([i.inputs for i in batch]), [i.sample for i in batch]
        for sample in samples:
            sample.set_metainfo(dict(scale_factor=(1.0, 1.0)))
        with closing(DenseTap(self)) as forward:
            samples = self.model.predict(inputs, samples)
            objects = forward.objects(samples, [image.truth for image in batch])
        for at, (image, sample, own) in enumerate(zip(batch, samples, objects)):
            curvature = tap.add_images(slice(at, at + 1), sample.gt_instances.labels, image.scale)
            found = sample.pred_instances
            yield (
                image,
                Fitted(curvature, own, own, Found(found.bboxes, found.labels, found.scores)),
            )


def _focus(loss: Any) -> tuple[float, float | None]:
    """γ and α of the focal loss that ``loss`` is, where an object's target is 1."""
    kinds = {kind.__name__ for kind in type(loss).__mro__}
    if getattr(loss, "use_sigmoid", False):
        if "FocalLoss" in kinds:
            return loss.gamma, loss.alpha
        if "QualityFocalLoss" in kinds:
            return loss.beta, None
        if "CrossEntropyLoss" in kinds:
            return 0.0, None
    raise UnreadableHead(f"its {type(loss).__name__} is no sigmoid cross-entropy or focal loss")


class DenseCurvatureTap(CurvatureTap):
    """Adds every anchor of every cell. It counts each ground-truth box as one positive RoI."""

    classifier: DenseClassifier

    def __init__(self, classifier: DenseClassifier) -> None:
        super().__init__(classifier, stages=1)
        self._levels = classifier.listen_to_levels(self)
        self._samples: list[Any] = []
        self.listen(classifier.model.data_preprocessor, self._keep_samples)

    def _keep_samples(self, _: Any, data: dict[str, Any]) -> None:
        self._samples = data["data_samples"]

    def add_latest(self) -> None:
        if self._levels:
            labels = torch.cat([sample.gt_instances.labels for sample in self._samples])
            self.add_images(slice(None), labels, scale=1.0)
        self._levels.clear()

    @torch.no_grad()
    def add_images(self, images: slice, labels: torch.Tensor, scale: float) -> torch.Tensor:
        """Off the diagonal, the biases get -Σ q qᵀ. It only says which classes fire together."""
        self.check()
        classifier, bias = self.classifier, torch.zeros_like(self.bias)
        kernels = dict.fromkeys(classifier.layers, 0.0)
        with torch.autocast(bias.device.type, enabled=False):
            for layer, (inputs, logits) in zip(classifier.of_level, self._levels):
                h, q = focal_curvature(logits[images], classifier.gamma, classifier.alpha)
                kernels[layer] += convolution_curvature(layer, inputs[images], h).double()
                h, q = (
                    t.reshape(len(t) * classifier.anchors, classifier.classes, -1) for t in (h, q)
                )
                part = -(q @ q.transpose(1, 2)).sum(dim=0)
                part.diagonal().copy_(h.sum(dim=(0, 2)))
                bias[0, :-1, :-1] += part
        return self.add(classifier.by_group(torch.cat([*kernels.values()])), bias, labels, scale)


class DenseTap(PredictionTap):
    """RoIs are numbered through the levels, and within one by row, column and anchor."""

    def __init__(self, classifier: DenseClassifier) -> None:
        super().__init__()
        self.classifier = classifier
        self._levels = classifier.listen_to_levels(self)
        self._outputs: Any = ()
        self._joined: dict[int, torch.Tensor] = {}
        self.listen(classifier.head, self._keep_outputs)
        names = list(inspect.signature(classifier.head.predict_by_feat).parameters)
        self._factors_at = names.index("score_factors") if "score_factors" in names else len(names)

    def _keep_outputs(self, _: Any, outputs: Any) -> None:
        self._outputs, self._joined = outputs, {}

    def take(self, samples: Sequence[Any]) -> list[ImageRois | None]:
        self.check()
        joined: list[ImageRois | None] = [None] * len(samples)
        for index, sample in enumerate(samples):
            if len(sample.pred_instances):
                distinct, of_detection = self._join(index, sample).unique(return_inverse=True)
                features, logits, group = self._read(index, distinct)
                joined[index] = ImageRois(features, logits, features[:, :0], of_detection, group)
        return joined

    def objects(self, samples: Sequence[Any], truth: Sequence[GroundTruth]) -> list[Scored]:
        """A box is seen through its best detection of any class, or else at its centre."""
        self.check()
        objects = []
        for index, (sample, own) in enumerate(zip(samples, truth)):
            found, rois = sample.pred_instances, self._at_centres(index, own.corners)
            boxes = np.full((len(rois), 4, 2), np.nan, np.float32)
            if len(found) and len(rois):
                corners = to_corners(found.bboxes.float().cpu().numpy()) * sample.scale_factor
                iou = box_iou_rotated(
                    *(torch.from_numpy(as_boxes(c, 5)) for c in (own.corners, corners))
                )
                merit, best = torch.where(iou >= SAME_OBJECT, 1 + found.scores.cpu(), iou).max(
                    dim=1
                )
                near = merit >= NEAR_OBJECT
                rois[near] = self._join(index, sample)[best[near]]
                boxes[near.numpy()] = corners[best[near].numpy()]
            features, logits, group = self._read(index, rois)
            label = torch.as_tensor(own.label, device=rois.device)
            objects.append(
                Scored(features, logits, label, group, torch.from_numpy(boxes).flatten(1))
            )
        return objects

    def _join(self, index: int, sample: Any) -> torch.Tensor:
        """Each detection's RoI."""
        if index not in self._joined:
            found, scores = sample.pred_instances, self._scores(index, self._outputs[0])
            exact = scores.dtype == torch.float32
            if len(self._outputs) > self._factors_at:  # Such as centerness.
                scores = scores * self._scores(index, self._outputs[self._factors_at])
            best = scores.amax(dim=1).nan_to_num(0)
            rois = torch.nonzero(best >= torch.minimum(0.98 * found.scores.min(), best.max()))[:, 0]
            level, row, column, _ = self._cells(rois)
            strides = found.bboxes.new_tensor(self.classifier.strides)[level, None]
            places = (torch.stack([column, row], dim=1) + self._offset) * strides
            places = places / places.new_tensor(sample.scale_factor)
            step = max(LARGEST_TABLE // len(rois), 1)
            chosen = [
                rois_by_score(scores[rois], found[start : start + step], exact, lambda _: places)
                for start in range(0, len(found), step)
            ]
            self._joined[index] = rois[torch.cat(chosen)]
        return self._joined[index]

    def _scores(self, index: int, levels: Sequence[torch.Tensor]) -> torch.Tensor:
        width = levels[0].shape[1] // self.classifier.anchors
        return torch.cat(
            [level[index].permute(1, 2, 0).reshape(-1, width).sigmoid() for level in levels]
        )

    @property
    def _offset(self) -> float:
        """Of a cell's anchor point from its corner, in cells."""
        return getattr(self.classifier.head.prior_generator, "offset", 0.0)

    def _grids(self) -> tuple[np.ndarray, np.ndarray]:
        """Each level's rows and columns, and the number of its first RoI."""
        shapes = np.array([logits.shape[2:] for _, logits in self._levels])
        counts = shapes.prod(axis=1) * self.classifier.anchors
        return shapes, counts.cumsum() - counts

    def _cells(self, rois: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Each RoI's level, row, column and anchor."""
        (shapes, starts), anchors = map(rois.new_tensor, self._grids()), self.classifier.anchors
        level = torch.searchsorted(starts, rois.contiguous(), right=True) - 1
        cell, columns = (rois - starts[level]) // anchors, shapes[level, 1]
        return level, cell // columns, cell % columns, rois % anchors

    def _at_centres(self, index: int, corners: np.ndarray) -> torch.Tensor:
        """The best-scored anchor at each box's centre, on a level no coarser than the box."""
        (shapes, starts), anchors = self._grids(), self.classifier.anchors
        strides = np.array(self.classifier.strides)
        cells = np.rint(corners.mean(axis=1)[:, None, ::-1] / strides[:, None] - self._offset)
        row, column = cells.clip(0, shapes - 1).astype(int).transpose(2, 0, 1)
        first = starts + (row * shapes[:, 1] + column) * anchors
        size = np.sqrt(as_boxes(corners, 5)[:, 2:4].prod(axis=1))
        first = np.where(strides <= size[:, None], first, first[:, :1])
        options = (first[..., None] + np.arange(anchors)).reshape(-1, len(strides) * anchors)
        rois = torch.as_tensor(options, device=self.classifier.device)
        best = self._scores(index, self._outputs[0])[rois].amax(dim=2).argmax(dim=1, keepdim=True)
        return rois.gather(1, best)[:, 0]

    def _read(self, index: int, rois: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Each RoI's patch under the kernel, its logits with 0 for background, and its group."""
        classifier, (level, row, column, anchor) = self.classifier, self._cells(rois)
        features = torch.zeros(
            len(rois), classifier.layers[0].weight[0].numel(), device=rois.device
        )
        logits, group = features.new_zeros(len(rois), classifier.classes + 1), anchor.clone()
        for number in level.unique().tolist():
            layer, (inputs, outputs) = classifier.of_level[number], self._levels[number]
            own = torch.nonzero(level == number)[:, 0]
            features[own] = _patches(layer, inputs[index], row[own], column[own]).float()
            outputs = outputs[index].unflatten(0, (classifier.anchors, -1))
            logits[own, :-1] = outputs[anchor[own], :, row[own], column[own]].float()
            group[own] += classifier.layers.index(layer) * classifier.anchors
        return features, logits, group


def _patches(layer: Any, inputs: torch.Tensor, row: torch.Tensor, column: torch.Tensor) -> Any:
    """(K, D): what ``layer``'s kernel covers at K cells of its output, ordered as its weights."""
    y, x = (
        cell[:, None] * stride - padding + dilation * torch.arange(size, device=cell.device)
        for cell, stride, padding, dilation, size in zip(
            (row, column), layer.stride, layer.padding, layer.dilation, layer.kernel_size
        )
    )
    y, x = y[:, :, None], x[:, None, :]
    inside = y.clamp(0, inputs.shape[1] - 1), x.clamp(0, inputs.shape[2] - 1)
    patches = inputs[:, inside[0], inside[1]] * ((y == inside[0]) & (x == inside[1]))
    return patches.transpose(0, 1).flatten(1)
