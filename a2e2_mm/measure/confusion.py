"""A confusion matrix in which every object and every detection stands once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.measure.matching import Matching
from a2e2_mm.measure.resampling import Bootstrap, ratio


@dataclass(frozen=True)
class Confusion:
    """Rows are true classes and columns predicted ones. The last of each is background."""

    taken_for: np.ndarray  # (objects,) the column of each, or -1 if it is ignored
    detection: np.ndarray  # (objects,) the one that put it there, or -1
    by_block: np.ndarray  # (blocks, C + 1, C + 1)
    draws: np.ndarray  # (draws, C + 1, C + 1)
    # An object stands in the matrix once, under its best-scoring detection. A further detection of
    # it that involves another class is counted here, as [true class, that rival class].
    second: np.ndarray  # (S,) the detections
    second_of: np.ndarray  # (S,) the object of each
    second_rival: np.ndarray  # (S,) the rival class
    second_by_block: np.ndarray  # (blocks, C, C)
    second_draws: np.ndarray  # (draws, C, C)
    background: np.ndarray  # (B,) the detections in the last row

    @property
    def matrix(self) -> np.ndarray:
        return self.by_block.sum(axis=0)

    @property
    def second_matrix(self) -> np.ndarray:
        return self.second_by_block.sum(axis=0)

    @property
    def recall(self) -> np.ndarray:
        return ratio(self._hits, self.draws[:, :-1].sum(axis=2))

    @property
    def precision(self) -> np.ndarray:
        return ratio(self._hits, self.draws[:, :, :-1].sum(axis=1))

    @property
    def _hits(self) -> np.ndarray:
        return np.diagonal(self.draws, axis1=1, axis2=2)[:, :-1]


def count_confusion(matching: Matching, score_threshold: float, bootstrap: Bootstrap) -> Confusion:
    """Count the detections that score ``score_threshold`` or more, by scene block and by draw."""
    detections, truth, classes = matching.detections, matching.truth, matching.classes
    confident = detections.score >= score_threshold
    chosen = np.where(np.append(confident, False)[matching.first_choice], matching.first_choice, -1)
    taken_for = np.where(truth.ignored, -1, np.append(detections.label, classes)[chosen])
    left = confident & ~matching.on_ignored
    left[chosen[chosen >= 0]] = False

    own, rival = matching.own, matching.rival
    second = np.flatnonzero(left & (np.maximum(own.iou, rival.iou) >= matching.iou_threshold))
    second_of = np.where(own.iou >= rival.iou, own.truth, rival.truth)[second]
    true, named = truth.label[second_of], detections.label[second]
    other = np.where(named == true, taken_for[second_of], named)
    second, second_of, true, other = (a[other != true] for a in (second, second_of, true, other))
    left[second] = False

    def tally(image: np.ndarray, row: np.ndarray, column: np.ndarray, side: int) -> np.ndarray:
        return bootstrap.tally(image, row * side + column, side * side).reshape(-1, side, side)

    counted, background = ~truth.ignored, np.flatnonzero(left)
    by_block = tally(
        np.concatenate([truth.image[counted], detections.image[background]]),
        np.concatenate([truth.label[counted], np.full(len(background), classes)]),
        np.concatenate([taken_for[counted], detections.label[background]]),
        classes + 1,
    )
    second_by_block = tally(truth.image[second_of], true, other, classes)
    return Confusion(
        taken_for=taken_for,
        detection=chosen,
        by_block=by_block,
        draws=bootstrap.totals(by_block),
        second=second,
        second_of=second_of,
        second_rival=other,
        second_by_block=second_by_block,
        second_draws=bootstrap.totals(second_by_block),
        background=background,
    )
