"""Turn each predicted batch into evidence, reducing features at once to what is kept."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np
import torch

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.evidence.records import Detections, Rois, Truth
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.measure import entropy
from a2e2_mm.plugin.data.datasets import absolute, as_boxes
from a2e2_mm.plugin.model.roi_tap import ImageRois, RoiTap

HALF_MAX = 65504


class ImageEvidence(NamedTuple):
    path: str
    box: np.ndarray
    label: np.ndarray
    score: np.ndarray
    roi: np.ndarray
    rois: tuple[np.ndarray, ...]  # The columns of `Rois` after its first, or none.


class PosteriorOnDevice:
    """The posterior's maps from features to logit variances and samples, beside the model."""

    def __init__(self, posterior: Posterior, device: torch.device) -> None:
        self._variance = [torch.from_numpy(part).to(device) for part in posterior.variance_map]
        self._samples = [torch.from_numpy(part).to(device) for part in posterior.sample_map]

    def variance(self, features: torch.Tensor) -> torch.Tensor:
        """(R, priors, C + 1)"""
        return torch.tensordot(features.square(), self._variance[0], 1) + self._variance[1]

    def sample_offsets(self, features: torch.Tensor) -> torch.Tensor:
        """(R, M, C + 1)"""
        return torch.tensordot(features, self._samples[0], 1) + self._samples[1]


class Recorder:
    """A failure waits for ``images``, so that it can stop neither the pass nor another rank."""

    def __init__(self, tap: RoiTap | None, posterior: Posterior | None) -> None:
        self._tap, self._posterior = tap, None
        if tap and posterior:
            self._posterior = PosteriorOnDevice(posterior, tap.classifier.layers[0].weight.device)
        self._images: list[ImageEvidence] = []
        self.failure: Exception | None = None

    def record(self, samples: Sequence[Any]) -> None:
        if self.failure is not None:
            return
        try:
            joined = self._tap.take(list(samples)) if self._tap else [None] * len(samples)
            self._images += map(self._image, samples, joined)
        except Exception as error:
            self.failure = error

    def close(self) -> None:
        if self._tap:
            self._tap.close()

    def images(self) -> list[ImageEvidence]:
        if self.failure is not None:
            raise self.failure
        return self._images

    def _image(self, sample: Any, rois: ImageRois | None) -> ImageEvidence:
        found = sample.pred_instances
        box, score = found.bboxes.float().cpu().numpy(), found.scores.float().cpu().numpy()
        label = found.labels.cpu().numpy()
        if not np.isfinite(box).all():
            raise A2E2Error(f"The detector gave a box that is not finite on {sample.img_path}.")
        if rois is None or self._posterior is None:
            return ImageEvidence(sample.img_path, box, label, score, np.full(len(box), -1), ())
        logits, variance, offsets = (
            tensor[..., :-1].cpu().numpy()
            for tensor in (
                rois.logits,
                self._posterior.variance(rois.features).clamp(max=HALF_MAX).half(),
                self._posterior.sample_offsets(rois.features),
            )
        )
        members = logits + offsets.transpose(1, 0, 2)
        winner = members[:, np.arange(len(logits)), logits.argmax(axis=1), None]
        total, mi = (part.astype(np.float16) for part in entropy.sampled(winner - members))
        roi = rois.of_detection.cpu().numpy()
        return ImageEvidence(sample.img_path, box, label, score, roi, (logits, variance, total, mi))


def assemble(
    recorded: Sequence[ImageEvidence], annotations: Annotations, split: str, with_rois: bool
) -> tuple[Truth, Detections, Rois | None]:
    """In the annotations' order, and each image once, whatever the samplers padded or repeated."""
    own = np.flatnonzero(annotations.split == split)
    index = dict(zip(annotations.image_paths[own].tolist(), own))
    by_image = {index[absolute(image.path)]: image for image in recorded}
    seen = np.array(sorted(by_image))
    images = [by_image[image] for image in seen]
    columns = max(images, key=lambda image: len(image.box)).box.shape[1]

    rows = np.flatnonzero(np.isin(annotations.image, seen))
    truth = Truth(
        annotations.image[rows],
        annotations.label[rows],
        as_boxes(annotations.corners[rows], columns),
        annotations.ignored[rows],
        rows,
    )
    roi_counts = np.array([len(image.rois[0]) if image.rois else 0 for image in images])
    starts = roi_counts.cumsum() - roi_counts
    detections = Detections(
        np.repeat(seen, [len(image.box) for image in images]),
        np.concatenate([image.label for image in images]),
        np.concatenate([image.box.reshape(-1, columns) for image in images]),
        np.concatenate([image.score for image in images]),
        np.concatenate([image.roi + start for image, start in zip(images, starts)]),
    )
    classes = len(annotations.classes)
    if detections.label.max(initial=0) >= classes:
        raise A2E2Error(f"The detector predicts more classes than the dataset's {classes}.")
    if not with_rois:
        return truth, detections, None
    flat = np.zeros((0, classes), np.float16)
    none = (flat.astype(np.float32), np.zeros((0, 3, classes), np.float16), flat, flat)
    parts = zip(none, *(image.rois for image in images if image.rois))
    return truth, detections, Rois(np.repeat(seen, roi_counts), *map(np.concatenate, parts))
