"""Average precision (AP), by the rules of MMRotate's ``eval_rbbox_map`` or of COCO."""

from __future__ import annotations

import numpy as np

from a2e2_mm.evidence.records import ApRule, Evidence
from a2e2_mm.measure.matching import Matching, match_evidence

# As upstream builds them. Some lie a rounding error above their round value, which moves AP.
RECALLS = {"11-point": np.arange(0, 1 + 1e-3, 0.1), "coco": np.linspace(0, 1, 101)}


def mean_ap(evidence: Evidence) -> float:
    """The mAP by the run's own rule, over the classes that have objects. NaN if none has.

    For the mAP under other ground truth, pass ``replace(evidence, truth=changed)``.
    """
    ap = class_ap(match_evidence(evidence))[0]
    return float(np.nanmean(ap)) if np.isfinite(ap).any() else np.nan


def class_ap(matching: Matching, image_weights: np.ndarray | None = None) -> np.ndarray:
    """(draws, C), for each row of the (draws, images) weights. NaN for a class with no object.

    Without weights there is one draw, in which every image counts once.
    """
    detections, truth = matching.detections, matching.truth
    images = max(detections.image.max(initial=0), truth.image.max(initial=0)) + 1
    weights: np.ndarray = np.ones((1, images)) if image_weights is None else image_weights
    result = np.full((len(weights), matching.classes), np.nan)
    scored = matching.ranked[~matching.neutral[matching.ranked]]
    for label, own in enumerate(split_by_class(detections.label[scored], matching.classes)):
        objects = truth.image[(truth.label == label) & ~truth.ignored]
        if not len(objects):
            continue
        image, hits = detections.image[scored[own]], np.flatnonzero(matching.hit[scored[own]] >= 0)
        for draw, weight in enumerate(weights):
            seen = weight[image]
            right, total = seen[hits].cumsum(), weight[objects].sum()
            result[draw, label] = area(right / total, right / seen.cumsum()[hits], matching.ap_rule)
    return result


def split_by_class(label: np.ndarray, classes: int) -> list[np.ndarray]:
    """Each class's positions in ``label``, ascending."""
    order = np.argsort(label.astype(np.uint16), kind="stable")
    return np.split(order, np.bincount(label, minlength=classes).cumsum()[:-1])


def area(recall: np.ndarray, precision: np.ndarray, ap_rule: ApRule) -> float:
    """The AP of one curve, given at its true positives in order of falling score.

    With p(r) the highest precision at a recall of r or more, AP is the mean of p over the rule's
    recalls, or for "area" its integral (Everingham et al., "The PASCAL VOC Challenge", 2010).

    >>> area(np.array([0.25, 0.5]), np.array([1, 0.5]), "area")
    0.375
    """
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    if ap_rule in RECALLS:
        return float(envelope[np.searchsorted(recall, RECALLS[ap_rule])].mean())
    return float(np.diff(recall, prepend=0) @ envelope[:-1])
