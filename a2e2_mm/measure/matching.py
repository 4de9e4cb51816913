"""Match detections to ground truth, in one pass that keeps a few numbers for each box.

Shapes: D detections, N objects of the evaluated split, C classes. An absent row is -1.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.evidence.records import ApRule, Boxes, Detections, Evidence, Truth
from a2e2_mm.measure.overlap import Overlaps, overlaps_in_batches

BACKGROUND_IOU = 0.1  # TIDE's: a detection that overlaps no object this much is on background.


@dataclass(frozen=True)
class Nearest:
    """For each detection, the counted object that it overlaps most, from ``BACKGROUND_IOU``."""

    truth: np.ndarray  # (D,)
    iou: np.ndarray  # (D,) 0 where there is none


@dataclass(frozen=True)
class Matching:
    """None of this depends on a score threshold: a detection never yields to a lower score."""

    detections: Detections
    truth: Truth
    classes: int
    iou_threshold: float
    ap_rule: ApRule
    ranked: np.ndarray  # (D,) the detections by falling score
    hit: np.ndarray  # (D,) the object that it is a true positive of, by the AP rule
    neutral: np.ndarray  # (D,) neither a true nor a false positive, by the AP rule
    own: Nearest  # Of the detection's class.
    rival: Nearest  # Of any other class.
    on_ignored: np.ndarray  # (D,) on an ignored object or in a crowd region, of whatever class
    first_choice: np.ndarray  # (N,) its detection when classes play no part

    @property
    def found(self) -> np.ndarray:
        """(N,) whether the object has a true positive."""
        return np.bincount(self.hit + 1, minlength=len(self.truth.label) + 1)[1:] > 0


def match_evidence(evidence: Evidence) -> Matching:
    """Match an evaluated split by its run's own AP rule and IoU threshold."""
    detections, truth, labels = evidence.detections, evidence.truth, evidence.annotations
    assert detections is not None and truth is not None
    crowd = truth.ignored.copy()
    crowd[crowd] = labels.crowd[truth.row[crowd]]
    threshold, rule = (
        evidence.settings.iou_threshold,
        evidence.run.ap_rule,
    )
    return match_boxes(detections, truth, len(labels.classes), threshold, rule, crowd)


def match_boxes(
    detections: Detections,
    truth: Truth,
    classes: int,
    iou_threshold: float = 0.5,
    ap_rule: ApRule = "11-point",
    crowd: np.ndarray | None = None,
) -> Matching:
    """Detections choose by falling score, among the objects of their class.

    Under MMRotate's rules ("11-point", "area") a detection has one try, at the object that it
    overlaps most. Under "coco" it takes the best object that is still free. One that fails is
    neutral if it lies in a region of its class that ``crowd`` (N,) marks.
    """
    count, objects = len(detections.score), len(truth.label)
    crowd = np.zeros(objects, bool) if crowd is None else crowd
    ranked = np.argsort(-detections.score, kind="stable")
    order = ranked[np.sort(detections.image[ranked] * np.int64(count) + np.arange(count)) % count]
    in_turn = Boxes(detections.image[order], detections.label[order], detections.box[order])

    own, rival = (Nearest(np.full(count, -1), np.zeros(count, np.float32)) for _ in range(2))
    neutral, on_ignored = np.zeros((2, count), bool)
    true_positive, first_choice = np.full((2, objects), -1)
    least = min(BACKGROUND_IOU, iou_threshold)
    for pairs in overlaps_in_batches(in_turn, truth, least, crowd if crowd.any() else None):
        pairs = pairs.where(np.argsort(2.0 * pairs.detection - pairs.iou, kind="stable"))
        pairs = pairs._replace(detection=order[pairs.detection])
        same = detections.label[pairs.detection] == truth.label[pairs.truth]
        counted, enough = ~truth.ignored[pairs.truth], pairs.iou >= iou_threshold
        for nearest, among in ((own, same), (rival, ~same)):
            best = _firsts(pairs.where(np.flatnonzero(counted & among)))
            nearest.truth[best.detection], nearest.iou[best.detection] = best.truth, best.iou
        on_ignored[pairs.detection[enough & ~counted]] = True
        _take_in_turn(pairs.where(np.flatnonzero(enough & counted)), first_choice)

        pairs = pairs.where(np.flatnonzero(enough & same))
        in_crowd = crowd[pairs.truth]
        neutral[pairs.detection[in_crowd]] = True
        tries = pairs if ap_rule == "coco" else _firsts(pairs.where(~in_crowd))
        spared = truth.ignored[tries.truth]
        neutral[tries.detection[spared]] = True
        _take_in_turn(tries.where(~spared), true_positive)

    hit, found = np.full(count, -1), np.flatnonzero(true_positive >= 0)
    hit[true_positive[found]] = found
    return Matching(
        detections=detections,
        truth=truth,
        classes=classes,
        iou_threshold=iou_threshold,
        ap_rule=ap_rule,
        ranked=ranked,
        hit=hit,
        neutral=neutral & (hit < 0),
        own=own,
        rival=rival,
        on_ignored=on_ignored,
        first_choice=first_choice,
    )


def _firsts(pairs: Overlaps) -> Overlaps:
    """Each detection's first pair."""
    return pairs.where(np.flatnonzero(np.diff(pairs.detection, prepend=-1)))


def _take_in_turn(pairs: Overlaps, taken_by: np.ndarray) -> None:
    """Each detection in turn takes its first free object, and is written into ``taken_by`` (N,)."""
    detection, truth = pairs.detection, pairs.truth
    still_open = taken_by[truth] < 0
    while still_open.any():
        detection, truth = detection[still_open], truth[still_open]
        # A pair that leads both for its detection and for its object is settled.
        starts = np.diff(detection, prepend=-1) != 0
        leads = starts & is_first(truth, len(taken_by))
        taken_by[truth[leads]] = detection[leads]
        still_open = ~leads[starts][starts.cumsum() - 1] & (taken_by[truth] < 0)


def is_first(index: np.ndarray, size: int) -> np.ndarray:
    """True where a value below ``size`` appears for the first time.

    >>> is_first(np.array([2, 0, 2]), 3).tolist()
    [True, True, False]
    """
    position = np.arange(len(index))
    first = np.empty(size, int)
    first[index[::-1]] = position[::-1]
    return first[index] == position
