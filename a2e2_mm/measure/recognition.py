"""How well the classifier knows the labelled objects, in training and held out.

Shapes: K objects, C classes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.average_precision import split_by_class
from a2e2_mm.measure.matching import Matching

LEAST_SIGMOID_SCORE = 0.3


@dataclass(frozen=True)
class Recognition:
    row: np.ndarray  # (K,) in the annotations
    label: np.ndarray  # (K,)
    scores: np.ndarray  # (K, C) only their differences have a meaning
    is_background: np.ndarray  # (K,) the classifier prefers background to every class
    in_training: np.ndarray  # (K,)
    held_out: np.ndarray  # (K,) evaluated, and no copy of a training object
    members: list[np.ndarray]  # Of each class.


def recognition(evidence: Evidence, matching: Matching, first_sighting: np.ndarray) -> Recognition:
    """From the logits on the labelled boxes, or without those, from the detections on them."""
    labels = evidence.annotations
    if evidence.objects is not None:
        row, logits = evidence.objects.row, evidence.objects.logits
        scores, is_background = logits[:, :-1], passes_for_background(logits)
    else:
        row, scores = _best_scores(matching)
        is_background = np.zeros(len(row), bool)
    trained_on = (labels.split == "train")[labels.image]
    label, held_out = labels.label[row], ~trained_on[first_sighting[row]]
    members = split_by_class(label, matching.classes)
    return Recognition(row, label, scores, is_background, trained_on[row], held_out, members)


def passes_for_background(logits: np.ndarray) -> np.ndarray:
    """(K,) from (K, C + 1) logits. A sigmoid head has 0 for background, and its scores run low.

    >>> passes_for_background(np.array([[-0.5, 0], [-2, 0]])).tolist()
    [False, True]
    """
    background = logits[:, -1] if logits[:, -1].any() else logit(LEAST_SIGMOID_SCORE)
    return logits[:, :-1].max(axis=1) < background


def _best_scores(matching: Matching) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the objects that were detected, and each class's best score on each."""
    own, rival, found = matching.own, matching.rival, matching.detections
    on_object = np.maximum(own.iou, rival.iou) >= matching.iou_threshold
    target = np.where(own.iou >= rival.iou, own.truth, rival.truth)[on_object]
    detected, position = np.unique(target, return_inverse=True)
    scores = np.zeros((len(detected), matching.classes), np.float32)
    np.maximum.at(scores, (position, found.label[on_object]), found.score[on_object])
    return matching.truth.row[detected], scores


def placements(higher: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """(n,) the share of ``lower`` that each of ``higher`` exceeds, with ties as halves.

    Their mean is the area under the ROC curve (AUC), and their scatter gives its variance
    (DeLong et al., Biometrics 1988).

    >>> placements(np.array([0, 2, 5]), np.array([1, 2])).tolist()
    [0.0, 0.75, 1.0]
    """
    ranked = np.sort(lower)
    below, up_to = np.searchsorted(ranked, higher), np.searchsorted(ranked, higher, "right")
    return (below + up_to) / (2 * len(ranked))
