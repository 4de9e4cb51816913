"""A confusion matrix in which every object and every detection stands once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.evidence.records import Detections, Truth
from a2e2_mm.measure.overlap import Overlaps
from a2e2_mm.measure.resampling import Bootstrap, ratio


@dataclass(frozen=True)
class Confusion:
    """Rows are true classes and columns predicted ones. The last of each is background."""

    taken_for: np.ndarray  # (objects,) the column of each, or -1 if it is ignored
    by_block: np.ndarray  # (blocks, C + 1, C + 1)
    draws: np.ndarray  # (draws, C + 1, C + 1)

    @property
    def matrix(self) -> np.ndarray:
        return self.by_block.sum(axis=0)

    @property
    def recall(self) -> np.ndarray:
        return ratio(self._hits, self.draws[:, :-1].sum(axis=2))

    @property
    def precision(self) -> np.ndarray:
        return ratio(self._hits, self.draws[:, :, :-1].sum(axis=1))

    @property
    def _hits(self) -> np.ndarray:
        return np.diagonal(self.draws, axis1=1, axis2=2)[:, :-1]


def match(pairs: Overlaps, score: np.ndarray, ignored: np.ndarray, threshold: float) -> np.ndarray:
    """Each object's detection or -1. By falling score, each takes its best free object."""
    usable = (score[pairs.detection] >= threshold) & ~ignored[pairs.truth]
    detection, truth, iou = (column[usable] for column in pairs)
    order = np.lexsort((-iou, detection, -score[detection]))
    detection, truth = detection[order], truth[order]
    matched = np.full(len(ignored), -1)
    busy = np.zeros(len(score), bool)
    while len(detection):
        # A pair that leads both for its detection and for its object is settled.
        leads = is_first(detection, len(score)) & is_first(truth, len(ignored))
        matched[truth[leads]] = detection[leads]
        busy[detection[leads]] = True
        still_open = ~busy[detection] & (matched[truth] < 0)
        detection, truth = detection[still_open], truth[still_open]
    return matched


def is_first(index: np.ndarray, size: int) -> np.ndarray:
    """True where a value below ``size`` appears for the first time.

    >>> is_first(np.array([2, 0, 2]), 3).tolist()
    [True, True, False]
    """
    position = np.arange(len(index))
    first = np.empty(size, int)
    first[index[::-1]] = position[::-1]
    return first[index] == position


def confusion(
    detections: Detections,
    truth: Truth,
    pairs: Overlaps,
    classes: int,
    score_threshold: float,
    bootstrap: Bootstrap,
) -> Confusion:
    matched = match(pairs, detections.score, truth.ignored, score_threshold)
    taken_for = np.where(truth.ignored, -1, np.append(detections.label, classes)[matched])
    stray = detections.score >= score_threshold
    stray[matched[matched >= 0]] = False
    stray[pairs.detection[truth.ignored[pairs.truth]]] = False
    counted, side = ~truth.ignored, classes + 1
    image = np.concatenate([truth.image[counted], detections.image[stray]])
    cell = np.concatenate(
        [truth.label[counted] * side + taken_for[counted], classes * side + detections.label[stray]]
    )
    by_block = bootstrap.tally(image, cell, side * side).reshape(-1, side, side)
    return Confusion(taken_for, by_block, bootstrap.totals(by_block))
