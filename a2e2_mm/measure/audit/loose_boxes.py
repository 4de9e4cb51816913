"""Find labels whose box holds much that the model leaves out of the object."""

from __future__ import annotations

import numpy as np

from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.audit.suspects import Suspects, chance_wrong, t_density
from a2e2_mm.measure.boxes import as_rotated, to_corners
from a2e2_mm.measure.matching import Matching
from a2e2_mm.measure.overlap import paired_iou

SURE = 0.9


def loose_boxes(evidence: Evidence, matching: Matching) -> Suspects:
    annotations = evidence.annotations
    if evidence.objects is not None:
        rows, corners = evidence.objects.row, evidence.objects.regressed
    else:
        found = matching.first_choice >= 0
        rows, corners = (
            matching.truth.row[found],
            to_corners(matching.detections.box[matching.first_choice[found]]),
        )
    known = np.isfinite(corners).all(axis=(1, 2)) & ~annotations.ignored[rows]
    rows, corners = rows[known], corners[known]
    given, tight = (as_rotated(c.reshape(-1, 8)) for c in (annotations.corners[rows], corners))
    iou = paired_iou(given, tight)
    growth = tight[:, 2:4].prod(axis=1) / np.maximum(given[:, 2:4].prod(axis=1), 1e-12)
    slack = 1 - iou * (1 + growth) / (1 + iou)
    label = annotations.label[rows]
    usual, high = np.quantile(np.append(slack, 0), [0.5, 0.84])
    ratio = 1 / t_density(slack, usual, max(high - usual, 0.02)) * (slack > high)
    score = chance_wrong(ratio, label, np.bincount(label))
    return Suspects(annotations.image[rows], rows, label, corners, score, score >= SURE)
