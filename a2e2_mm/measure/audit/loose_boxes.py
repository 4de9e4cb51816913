"""Find labels whose box is larger than the model draws it, by more than the model's usual error."""

from __future__ import annotations

import numpy as np

from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.audit.suspects import SURE, Suspects, log_area
from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.measure.matching import Matching

LEAST_IOU = 0.3  # Of a label with its detection.
LEAST_SPREAD = 0.05  # Of the log of an area. No box is loose for a few per cent.
FEWEST_ALIKE = 3
SIZE_SAYS_AT_MOST = 2.5  # In spreads.
SLOPES = np.geomspace(0.03, 2, 20)  # The least lets a lone loose box be found.
FARTHEST = 3  # In spreads. The model's wildest boxes must not decide the slope.
DETECTION_ONLY = 0.5  # A detection may hold only a part of its object.


def loose_boxes(evidence: Evidence, matching: Matching) -> Suspects:
    """The model draws a label's box in up to two ways: as a detection, and by moving the label.

    A label's excess is the log of its area over theirs, in spreads of that way's usual error. Its
    excess over its class's other labels in the image adds to that, but accuses no label alone.
    The detection is the better suggestion, where there is one.
    """
    annotations = evidence.annotations
    detected, moved = np.full((2, len(annotations.label), 4, 2), np.nan, np.float32)
    rows, detections = _best_detections(matching)
    detected[rows] = to_corners(matching.detections.box[detections])
    if evidence.objects is not None:
        moved[evidence.objects.row] = evidence.objects.regressed
    area = np.where(annotations.ignored, np.nan, log_area(annotations.corners))
    drawn = np.array([_in_spreads(area - log_area(way)) for way in (detected, moved)])
    usual = _median_of_group(area, annotations.image * matching.classes + annotations.label)
    size = _in_spreads(area - usual).clip(-SIZE_SAYS_AT_MOST, SIZE_SAYS_AT_MOST)

    rows = np.flatnonzero(np.isfinite(drawn).any(axis=0))
    drawn, excess = drawn[:, rows], np.vstack([drawn, size])[:, rows]
    corners = np.where(np.isfinite(drawn[0, :, None, None]), detected[rows], moved[rows])
    score = -np.expm1(-_slope(_combined(drawn)) * np.maximum(_combined(excess) - 1, 0) ** 2)
    score *= (log_area(corners) < area[rows]) & (np.nanmax(drawn, axis=0) > 1)
    score[np.isnan(drawn[1])] *= DETECTION_ONLY
    sure = (score >= SURE) & (np.nanmin(drawn, axis=0) > 2)
    return Suspects(annotations.image[rows], rows, annotations.label[rows], corners, score, sure)


def _best_detections(matching: Matching) -> tuple[np.ndarray, np.ndarray]:
    """Rows in the annotations, and for each the best of the detections that lie nearest to it."""
    own, rival = matching.own, matching.rival
    nearest = np.where(own.iou >= rival.iou, own.truth, rival.truth)
    ranked = matching.ranked[np.maximum(own.iou, rival.iou)[matching.ranked] >= LEAST_IOU]
    objects, first = np.unique(nearest[ranked], return_index=True)
    return matching.truth.row[objects], ranked[first]


def _in_spreads(excess: np.ndarray) -> np.ndarray:
    """From the median. Loose boxes lie above it, so the spread is measured below it."""
    known = excess[np.isfinite(excess)]
    low, middle = np.quantile(known, (0.16, 0.5)) if len(known) else (0, 0)
    return (excess - middle) / max(middle - low, LEAST_SPREAD)


def _median_of_group(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each value, the median of its group's known values, or NaN if they are too few.

    >>> _median_of_group(np.array([1, 9, 2, 5.0]), np.array([0, 0, 0, 1])).tolist()
    [2.0, 2.0, 2.0, nan]
    """
    ordered = values[np.lexsort((values, group))]
    _, group, counts = np.unique(group, return_inverse=True, return_counts=True)
    start, known = (
        counts.cumsum() - counts,
        np.bincount(group[np.isfinite(values)], minlength=len(counts)),
    )
    median = (ordered[start + (known - 1) // 2] + ordered[start + known // 2]) / 2
    return np.where(known >= FEWEST_ALIKE, median, np.nan)[group]


def _combined(excess: np.ndarray) -> np.ndarray:
    """Between the mean, for errors that go together, and the sum over √n, for independent ones."""
    return np.nansum(excess, axis=0) / np.isfinite(excess).sum(axis=0) ** 0.75


def _slope(excess: np.ndarray) -> float:
    """b, such that a label with the excess z is loose with probability 1 − exp(−b (z − 1)²).

    Around right labels the model errs both ways alike, so the density f of z has a surplus above 0
    only for loose ones, and that probability is 1 − f(−z) / f(z). So b comes from a logistic
    regression of z's sign. It is the low end of the 95% likelihood interval.
    """
    far = excess[np.abs(excess) > 1]
    signed = np.sign(far) * (np.minimum(np.abs(far), FARTHEST) - 1) ** 2
    loss = np.array([np.logaddexp(0, -slope * signed).sum() for slope in SLOPES])
    return float(SLOPES[loss <= loss.min() + 2][0])
