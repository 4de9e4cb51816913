"""Find labels whose box is larger than the model draws it, by more than the model's usual error."""

from __future__ import annotations

import numpy as np

from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.audit.suspects import SURE, Suspects
from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.measure.matching import Matching

LEAST_IOU = 0.3  # Of a label with its detection.
LEAST_SPREAD = 0.05  # Of the log of an area. No box is loose for a few per cent.
SLOPES = np.geomspace(0.004, 2, 28)
FARTHEST = 5  # In spreads. The model's wildest boxes must not decide the slope.
DETECTION_ONLY = 0.5  # A detection may hold only a part of its object.


def loose_boxes(evidence: Evidence, matching: Matching) -> Suspects:
    """The model draws a label's box in up to two ways: as a detection, and by moving the label.

    A label's excess is the log of its area over theirs, in spreads of that way's usual error. The
    detection is the better suggestion, where there is one.
    """
    annotations = evidence.annotations
    detected, moved = np.full((2, len(annotations.label), 4, 2), np.nan, np.float32)
    rows, detections = _best_detections(matching)
    detected[rows] = to_corners(matching.detections.box[detections])
    if evidence.objects is not None:
        moved[evidence.objects.row] = evidence.objects.regressed
    excess = _log_area(annotations.corners) - np.array([_log_area(detected), _log_area(moved)])
    drawn = np.isfinite(excess) & ~annotations.ignored
    for way in np.flatnonzero(drawn.any(axis=1)):
        low, middle = np.quantile(excess[way, drawn[way]], (0.16, 0.5))  # Loose ones lie above.
        excess[way] = (excess[way] - middle) / max(middle - low, LEAST_SPREAD)

    rows = np.flatnonzero(drawn.any(axis=0))
    corners = np.where(drawn[0, rows, None, None], detected[rows], moved[rows])
    smaller = _log_area(corners) < _log_area(annotations.corners[rows])
    score = _chance_loose(np.nanmean(excess[:, rows], axis=0)) * smaller
    score[~drawn[1, rows]] *= DETECTION_ONLY
    sure = (score >= SURE) & (np.nanmin(excess[:, rows], axis=0) > 2)  # Both ways agree.
    return Suspects(annotations.image[rows], rows, annotations.label[rows], corners, score, sure)


def _best_detections(matching: Matching) -> tuple[np.ndarray, np.ndarray]:
    """Rows in the annotations, and for each the best of the detections that lie nearest to it."""
    own, rival = matching.own, matching.rival
    nearest = np.where(own.iou >= rival.iou, own.truth, rival.truth)
    ranked = matching.ranked[np.maximum(own.iou, rival.iou)[matching.ranked] >= LEAST_IOU]
    objects, first = np.unique(nearest[ranked], return_index=True)
    return matching.truth.row[objects], ranked[first]


def _log_area(corners: np.ndarray) -> np.ndarray:
    """NaN for a box with no area."""
    (x1, y1), (x2, y2) = (corners[:, 2:] - corners[:, :2]).transpose(1, 2, 0)
    area = np.abs(x1 * y2 - x2 * y1) / 2
    return np.log(np.where(area > 0, area, np.nan))


def _chance_loose(excess: np.ndarray) -> np.ndarray:
    """(K,) 1 − f(−z) / f(z) for each excess z: one less Efron's local false discovery rate.

    Around right labels the model errs both ways alike, so the density f has a surplus above 0 only
    for loose ones. log f(z) / f(−z) = b (z − 1)² is fitted by logistic regression on z's sign,
    and b is the low end of its 95% likelihood interval, so that chance accuses no label.
    """
    far = excess[np.abs(excess) > 1]
    signed = np.sign(far) * (np.minimum(np.abs(far), FARTHEST) - 1) ** 2
    loss = np.array([np.logaddexp(0, -slope * signed).sum() for slope in SLOPES])
    slope = SLOPES[loss <= loss.min() + 2][0]
    return -np.expm1(-slope * np.maximum(excess - 1, 0) ** 2)
