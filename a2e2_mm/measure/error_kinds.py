"""Give every error a kind, as TIDE does (Bolya et al., ECCV 2020), with exact rotated IoU."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.measure.boxes import as_rotated
from a2e2_mm.measure.matching import Matching, is_first
from a2e2_mm.measure.overlap import paired_iou

KINDS = ("class", "location", "class-and-location", "duplicate", "background", "missed")
CLASS, LOCATION, CLASS_AND_LOCATION, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))
CAUSES = ("angle", "size", "centre")


@dataclass(frozen=True)
class Errors:
    """E errors: the false positives by falling score, and then the missed objects.

    A column is -1 where it does not apply: a background error has no object, and a missed object
    has no detection.
    """

    kind: np.ndarray  # (E,) in `KINDS`
    detection: np.ndarray  # (E,) the row in `Evidence.detections`
    truth: np.ndarray  # (E,) the row in `Evidence.truth`
    true_class: np.ndarray  # (E,)
    predicted_class: np.ndarray  # (E,)
    iou: np.ndarray  # (E,) of the two, or 0
    cause: np.ndarray  # (E,) in `CAUSES`, for a location error
    recovers: np.ndarray  # (E,) whether its fix makes it a true positive, and does not remove it

    def involving(self, label: int) -> np.ndarray:
        """(E,) whether the object or the detection is of this class."""
        return (self.true_class == label) | (self.predicted_class == label)


def find_errors(matching: Matching) -> Errors:
    """The first test that a false positive passes gives its kind. docs/losses.md lists them."""
    detections, truth, threshold = matching.detections, matching.truth, matching.iou_threshold
    wrong = matching.ranked[((matching.hit < 0) & ~matching.neutral)[matching.ranked]]
    own, rival = matching.own.iou[wrong], matching.rival.iou[wrong]
    kind = np.select(
        [(own > 0) & (own < threshold), rival >= threshold, own >= threshold, rival > 0],
        [LOCATION, CLASS, DUPLICATE, CLASS_AND_LOCATION],
        BACKGROUND,
    )
    of_own_class = (kind == LOCATION) | (kind == DUPLICATE)
    target = np.where(of_own_class, matching.own.truth[wrong], matching.rival.truth[wrong])

    # An object that was not found can be recovered once, by the best-scoring error on it.
    lost = ~matching.found & ~truth.ignored
    claims = np.flatnonzero((kind == CLASS) | (kind == LOCATION))
    claims = claims[lost[target[claims]] & is_first(target[claims], len(lost))]
    lost[target[claims]] = False
    missed = np.flatnonzero(lost)

    absent = np.full(len(missed), -1)
    detection, target = np.append(wrong, absent), np.append(target, missed)
    kind = np.append(kind, np.full(len(missed), MISSED))
    cause, recovers = np.full(len(kind), -1), np.zeros(len(kind), bool)
    loose = np.flatnonzero(kind == LOCATION)
    cause[loose] = location_causes(detections.box[detection[loose]], truth.box[target[loose]])
    recovers[claims] = True
    true_class = np.append(truth.label, -1)[target]
    predicted_class = np.append(detections.label[wrong], absent)
    iou = np.append(np.where(of_own_class, own, rival), np.zeros(len(missed)))
    return Errors(kind, detection, target, true_class, predicted_class, iou, cause, recovers)


def location_causes(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """For each of N boxes, the one of ``CAUSES`` whose true value would raise its IoU most.

    A box is the same with its sides swapped and a quarter turn added, so sides are paired long
    with long. An upright box has no angle, and its sides are paired as they are.

    >>> found = np.array([[0, 0, 40, 8, 1], [0, 0, 4, 20, 1.57], [25, 0, 40, 8, 0]])
    >>> [CAUSES[cause] for cause in location_causes(found, np.array([[0, 0, 40, 8, 0]] * 3))]
    ['angle', 'size', 'centre']
    """
    upright = found.shape[1] == 4
    found, true = as_rotated(found), as_rotated(true).astype(float)
    if not upright:
        crossed = (found[:, 2] >= found[:, 3]) != (true[:, 2] >= true[:, 3])
        true[crossed] = true[crossed][:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, np.pi / 2]
    corrected = np.array([[0, 0, 0, 0, 1], [0, 0, 1, 1, 0], [1, 1, 0, 0, 0]], bool)
    iou = [paired_iou(np.where(columns, true, found), true) for columns in corrected]
    iou[0] *= not upright
    return np.argmax(iou, axis=0)
