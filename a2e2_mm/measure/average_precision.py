"""Average precision of each class, by the rules of MMRotate's ``eval_rbbox_map``."""

from __future__ import annotations

import numpy as np

from a2e2_mm.evidence.records import Detections, Truth
from a2e2_mm.measure.confusion import is_first
from a2e2_mm.measure.overlap import Overlaps

# As upstream builds them. Three lie a rounding error above their tenth, which moves AP.
ELEVEN_RECALLS = np.arange(0, 1 + 1e-3, 0.1)


def average_precision(
    detections: Detections,
    truth: Truth,
    pairs: Overlaps,
    classes: int,
    eleven_point: bool,
    image_weights: np.ndarray,
) -> np.ndarray:
    """(draws, C), for each row of the (draws, images) weights. NaN for a class with no object."""
    hit, neutral = _outcomes(detections, truth, pairs)
    result = np.full((len(image_weights), classes), np.nan)
    for label in range(classes):
        objects = truth.image[(truth.label == label) & ~truth.ignored]
        if not len(objects):
            continue
        rows = np.flatnonzero((detections.label == label) & ~neutral)
        rows = rows[np.argsort(-detections.score[rows])]
        for draw, weight in enumerate(image_weights):
            seen = weight[detections.image[rows]]
            hits = seen[hit[rows]].cumsum()
            precision = hits / seen.cumsum()[hit[rows]]
            result[draw, label] = _area(hits / weight[objects].sum(), precision, eleven_point)
    return result


def _outcomes(
    detections: Detections, truth: Truth, pairs: Overlaps
) -> tuple[np.ndarray, np.ndarray]:
    """A detection has one try, at the object of its class that it overlaps most."""
    same = detections.label[pairs.detection] == truth.label[pairs.truth]
    detection, target, iou = (column[same] for column in pairs)
    order = np.lexsort((-iou, -detections.score[detection]))
    tries = order[is_first(detection[order], len(detections.score))]
    detection, target = detection[tries], target[tries]
    hit, neutral = np.zeros((2, len(detections.score)), bool)
    neutral[detection] = truth.ignored[target]
    hit[detection] = is_first(target, len(truth.label))
    return hit, neutral


def _area(recall: np.ndarray, precision: np.ndarray, eleven_point: bool) -> float:
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    if eleven_point:
        return float(envelope[np.searchsorted(recall, ELEVEN_RECALLS)].mean())
    return float(np.diff(recall, prepend=0) @ envelope[:-1])
