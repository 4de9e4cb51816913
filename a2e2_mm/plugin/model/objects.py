"""Reduce what the head made of an image to the records that the label audit reads, on the host."""

from __future__ import annotations

from dataclasses import fields, replace
from typing import Any, Sequence

import numpy as np
import torch
from mmcv.ops import box_iou_rotated, nms_rotated

from a2e2_mm.evidence.records import Detections, ObjectViews
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.plugin.data.datasets import as_boxes
from a2e2_mm.plugin.model.heads import Found, Scored
from a2e2_mm.plugin.model.tracking import GroundTruth, rows_of, transformed

DIRECTIONS = 256
HALF_MAX = 65504
LOWEST_SCORE = 0.05
LABELLED_IOU = 0.5


def on_host(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).cpu().numpy()


def principal_directions(features: np.ndarray) -> np.ndarray | None:
    """(D, 256) orthonormal directions that keep the most of the (K, D) features. None if D ≤ 256.

    Two steps of subspace iteration on ZᵀZ (Halko, Martinsson and Tropp 2011). Z is not centred, so
    cosines are kept. Directions that too few features leave open are random.
    """
    if features.shape[1] <= DIRECTIONS:
        return None
    z = torch.from_numpy(features).float()
    seeded = torch.Generator().manual_seed(0)
    basis = torch.randn(z.shape[1], DIRECTIONS, generator=seeded, dtype=torch.float64)
    floor = 1e-6 * float(z.square().sum()) + 1e-30
    for _ in range(2):
        basis = torch.linalg.qr((z.T @ (z @ basis.float())).double() + floor * basis).Q
    return basis.float().contiguous().numpy()


def object_views(truth: GroundTruth, seen: Scored) -> ObjectViews:
    """One image's, in its own pixels, without those whose features are not finite."""
    features, logits = on_host(seen.features), on_host(seen.logits)
    regressed = transformed(to_corners(on_host(seen.box)), truth.to_image).astype(np.float32)
    finite = np.isfinite(features).all(axis=1) & np.isfinite(logits).all(axis=1)
    return ObjectViews(truth.row[finite], features[finite], logits[finite], regressed[finite])


def projected(views: ObjectViews, basis: np.ndarray | None) -> ObjectViews:
    features = views.features if basis is None else views.features @ basis
    return replace(views, features=features.clip(-HALF_MAX, HALF_MAX).astype(np.float16))


def unlabelled_detections(
    found: Found, truth: GroundTruth, annotations: Annotations, image: int, nms_iou: float
) -> Detections:
    """After one NMS for all classes, those that match no ground truth, as corners in the image."""
    box, label, score = map(on_host, found)
    corners = transformed(to_corners(box), truth.to_image).astype(np.float32)
    placed = np.isfinite(corners).all(axis=(1, 2)) & (not truth.mixed)
    kept = np.flatnonzero(placed & (score > LOWEST_SCORE))
    if len(kept):
        boxes = torch.from_numpy(as_boxes(corners[kept], 5))
        _, best = nms_rotated(boxes, torch.from_numpy(score[kept]), nms_iou)
        kept, labelled = kept[best.numpy()], annotations.corners[rows_of(annotations, image)]
        if len(labelled):
            iou = box_iou_rotated(boxes[best], torch.from_numpy(as_boxes(labelled, 5)))
            kept = kept[(iou < LABELLED_IOU).all(dim=1).numpy()]
    images, rois = np.full(len(kept), image), np.full(len(kept), -1)
    return Detections(images, label[kept], corners[kept].reshape(-1, 8), score[kept], rois)


def concatenated(records: Sequence[Any]) -> Any:
    """Records of arrays as one, or None if there is none."""
    given = [record for record in records if record is not None]
    if not given:
        return None
    names = [field.name for field in fields(given[0])]
    return type(given[0])(*(np.concatenate([getattr(r, name) for r in given]) for name in names))
