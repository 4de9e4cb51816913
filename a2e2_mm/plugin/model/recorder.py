"""Turn each predicted batch into evidence, reducing features at once to what is kept."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, Sequence

import numpy as np
import torch

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.posterior import Posterior
from a2e2_mm.evidence.records import Detections, Evidence, ObjectViews, Rois, Truth
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.measure import entropy
from a2e2_mm.plugin.data.datasets import absolute, as_boxes
from a2e2_mm.plugin.model.heads import Classifier, ImageRois, UnreadableHead, as_unreadable
from a2e2_mm.plugin.model.objects import HALF_MAX, concatenated, object_views, on_host, projected
from a2e2_mm.plugin.model.tracking import evaluated_truth


class ImageEvidence(NamedTuple):
    image: int  # In the annotations.
    box: np.ndarray
    label: np.ndarray
    score: np.ndarray
    roi: np.ndarray
    rois: tuple[np.ndarray, ...] = ()  # The columns of `Rois` after its first, or none.
    objects: ObjectViews | None = None
    unreadable: str | None = None  # Why the head could not be read.


class PosteriorOnDevice:
    """The posterior's maps from features to logit variances and samples, beside the model."""

    def __init__(self, posterior: Posterior, device: torch.device) -> None:
        self._variance = [torch.from_numpy(part).to(device) for part in posterior.variance_map]
        self._samples = [torch.from_numpy(part).to(device) for part in posterior.sample_map]

    def variance(self, features: torch.Tensor, group: torch.Tensor | None = None) -> torch.Tensor:
        """(R, C + 1)"""
        return _product(features.square(), group, self._variance[0]) + self._variance[1]

    def sample_offsets(self, features: torch.Tensor, group: torch.Tensor | None) -> torch.Tensor:
        """(R, M, C + 1)"""
        return _product(features, group, self._samples[0]) + self._samples[1]


def _product(rows: torch.Tensor, group: torch.Tensor | None, table: torch.Tensor) -> torch.Tensor:
    """Each row times its own group's block of ``table``."""
    if group is None:
        return torch.tensordot(rows, table, 1)
    product = rows.new_zeros(len(rows), *table.shape[1:])
    for number, block in enumerate(table.split(rows.shape[1])):
        product[group == number] = torch.tensordot(rows[group == number], block, 1)
    return product


class Recorder:
    """A failure waits for ``images``, so that it can stop neither the pass nor another rank."""

    def __init__(
        self,
        classifier: Classifier | None,
        posterior: Posterior | None,
        annotations: Annotations,
        split: str | None,
    ) -> None:
        own = np.flatnonzero(annotations.split == split)
        self._index = dict(zip(annotations.image_paths[own].tolist(), own.tolist()))
        self._annotations, self._tap = annotations, None
        self._images: list[ImageEvidence] = []
        self.failure: Exception | None = None
        if classifier and posterior:
            self._posterior = PosteriorOnDevice(posterior, classifier.device)
            self._basis, self._tap = posterior.basis, classifier.prediction_tap()

    def record(self, samples: Sequence[Any]) -> None:
        if self.failure is not None:
            return
        try:
            images = [self._detections(sample) for sample in samples]
            try:
                images = self._with_head(images, samples)
            except UnreadableHead as error:
                self.close()
                images = [image._replace(unreadable=str(error)) for image in images]
            self._images += images
        except Exception as error:
            self.failure = error

    def close(self) -> None:
        if self._tap:
            self._tap.close()
        self._tap = None

    def images(self) -> list[ImageEvidence]:
        if self.failure is not None:
            raise self.failure
        return self._images

    def _detections(self, sample: Any) -> ImageEvidence:
        found = sample.pred_instances
        box, label, score = map(on_host, (found.bboxes, found.labels, found.scores))
        if not np.isfinite(box).all():
            raise A2E2Error(f"The detector gave a box that is not finite on {sample.img_path}.")
        image = self._index[absolute(sample.img_path)]
        return ImageEvidence(image, box, label, score, np.full(len(box), -1))

    def _with_head(
        self, images: list[ImageEvidence], samples: Sequence[Any]
    ) -> list[ImageEvidence]:
        if self._tap is None:
            return images
        with as_unreadable():
            truth = [
                evaluated_truth(s, self._annotations, i.image) for s, i in zip(samples, images)
            ]
            joined, objects = self._tap.take(samples), self._tap.objects(samples, truth)
        views = (projected(own, self._basis) for own in map(object_views, truth, objects))
        return [
            self._with_rois(image._replace(objects=own), rois)
            for image, own, rois in zip(images, views, joined)
        ]

    def _with_rois(self, image: ImageEvidence, rois: ImageRois | None) -> ImageEvidence:
        if rois is None:
            return image
        logits, variance, offsets = (
            tensor[..., :-1].cpu().numpy()
            for tensor in (
                rois.logits,
                self._posterior.variance(rois.features, rois.group).clamp(max=HALF_MAX).half(),
                self._posterior.sample_offsets(rois.features, rois.group),
            )
        )
        members = logits + offsets.transpose(1, 0, 2)
        winner = members[:, np.arange(len(logits)), logits.argmax(axis=1), None]
        total, mi = (part.astype(np.float16) for part in entropy.sampled(winner - members))
        return image._replace(roi=on_host(rois.of_detection), rois=(logits, variance, total, mi))


def assemble(
    evidence: Evidence, recorded: Sequence[ImageEvidence], posterior: Posterior | None
) -> Evidence:
    """``evidence`` with all that the fit and the validation gave, in the annotations' order."""
    # Each image counts once, whatever the samplers padded or repeated.
    images = sorted({image.image: image for image in recorded}.values(), key=lambda i: i.image)
    if unreadable := next(filter(None, (image.unreadable for image in recorded)), None):
        evidence, posterior = (
            replace(evidence, run=replace(evidence.run, no_posterior=unreadable)),
            None,
        )
        images = [image._replace(roi=np.full_like(image.roi, -1), rois=()) for image in images]
    if posterior:
        objects = concatenated([posterior.objects, *(image.objects for image in images)])
        evidence = replace(
            evidence,
            fit=posterior.fit,
            objects=objects,
            train_detections=posterior.train_detections,
        )
    if not images:
        return evidence
    truth, detections, rois = _validation(images, evidence.annotations)
    return replace(evidence, truth=truth, detections=detections, rois=rois if posterior else None)


def _validation(
    images: Sequence[ImageEvidence], annotations: Annotations
) -> tuple[Truth, Detections, Rois]:
    seen = np.array([image.image for image in images])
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
    flat = np.zeros((0, classes), np.float16)
    none = (flat.astype(np.float32), flat, flat, flat)
    parts = zip(none, *(image.rois for image in images if image.rois))
    return truth, detections, Rois(np.repeat(seen, roi_counts), *map(np.concatenate, parts))
