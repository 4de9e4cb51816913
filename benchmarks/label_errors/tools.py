"""Each tool's suspects in one split, as lists from the surest down.

A peer gives several lists, one for each of its score thresholds, and the best one counts.
"""

from __future__ import annotations

import contextlib
import io
from typing import Any, Iterator, NamedTuple

import numpy as np

from a2e2_mm.evidence.records import Detections
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.measure.boxes import from_corners, to_corners
from a2e2_mm.measure.label_audit import LabelIssue

THRESHOLDS = (0.95, 0.7, 0.5, 0.3, 0.1)  # ObjectLab's default is 0.95, and hotcoco's 0.5.


class Suspect(NamedTuple):
    kind: str
    image: str
    line: int | None
    upright: np.ndarray  # x1 y1 x2 y2


def upright(corners: Any) -> np.ndarray:
    points = np.reshape(corners, (-1, 4, 2))
    return np.hstack([points.min(axis=1), points.max(axis=1)])


def as_suspect(issue: LabelIssue) -> Suspect:
    return Suspect(issue.kind, issue.image, issue.line, upright(issue.corners)[0])


def ours(issues: list[LabelIssue], split: str) -> list[Suspect]:
    return [as_suspect(issue) for issue in issues if issue.split == split]


class Peers:
    def __init__(self, labels: Annotations, detections: Detections, split: str) -> None:
        self.labels, self.detections = labels, detections
        self.images = np.flatnonzero(labels.split == split)
        self.rows = np.flatnonzero(labels.split[labels.image] == split)
        self.labelled = upright(labels.corners)
        self.detected = upright(to_corners(detections.box))

    def hotcoco(self) -> Iterator[list[Suspect]]:
        """It matches rotated boxes, ranks by the detection's score, and has no loose boxes."""
        from hotcoco import COCO, COCOeval

        labels, found = self.labels, self.detections
        objects = _coco(labels.image, labels.label, from_corners(labels.corners, 5), self.labelled)
        results = _coco(found.image, found.label, found.box, self.detected)
        truth = dict(
            images=[dict(id=n, width=0, height=0, file_name="") for n in self.images.tolist()],
            categories=[dict(id=n, name=name) for n, name in enumerate(labels.classes)],
            annotations=[dict(objects[n], id=n + 1, iscrowd=0) for n in self.rows.tolist()],
        )
        with contextlib.redirect_stdout(io.StringIO()):
            loaded = COCO(truth)
            scored = [dict(item, score=s) for item, s in zip(results, found.score.tolist())]
            evaluation = COCOeval(loaded, loaded.load_res(scored), "obb")
            evaluation.params.iou_thrs, evaluation.params.max_dets = [0.5], [2000]
            evaluation.evaluate()
        for threshold in THRESHOLDS:
            errors = evaluation.image_diagnostics(score_thr=threshold)["label_errors"]
            yield [
                self._label("wrong-class", error["gt_id"] - 1)
                if error["type"] == "wrong_label"
                else self._detection(error["dt_id"] - 1)
                for error in sorted(errors, key=lambda error: -error["dt_score"])
            ]

    def objectlab(self) -> Iterator[list[Suspect]]:
        """Its three scores for each box, on upright boxes. A low score is suspect."""
        from cleanlab.object_detection import rank

        labels, found = self.labels, self.detections
        rows = [np.flatnonzero(labels.image == image) for image in self.images]
        scored = np.column_stack([self.detected, found.score])
        predictions, order = [], []
        for image in self.images:
            own = np.flatnonzero((found.image == image) & (found.score >= min(THRESHOLDS)))
            by_class = np.empty(len(labels.classes), object)
            for label in range(len(by_class)):
                order += own[found.label[own] == label].tolist()
                by_class[label] = scored[own[found.label[own] == label]]
            predictions.append(by_class)
        given = [dict(bboxes=self.labelled[own], labels=labels.label[own]) for own in rows]
        shared = dict(
            auxiliary_inputs=rank._get_valid_inputs_for_compute_scores(
                rank.ALPHA, given, predictions
            )
        )
        for least in THRESHOLDS:
            swap = rank.compute_swap_box_scores(high_probability_threshold=least, **shared)
            badloc = rank.compute_badloc_box_scores(low_probability_threshold=least, **shared)
            missed = rank.compute_overlooked_box_scores(high_probability_threshold=least, **shared)
            yield [
                *(self._label("wrong-class", self.rows[n]) for n in _worst_first(swap)),
                *(self._label("loose", self.rows[n]) for n in _worst_first(badloc)),
                *(self._detection(order[n]) for n in _worst_first(missed)),
            ]

    def _label(self, kind: str, row: int) -> Suspect:
        name = self.labels.image_names[self.labels.image[row]]
        return Suspect(kind, name, self.labels.line[row], self.labelled[row])

    def _detection(self, row: int) -> Suspect:
        name = self.labels.image_names[self.detections.image[row]]
        return Suspect("missing", name, None, self.detected[row])


def _worst_first(scores_by_image: list[np.ndarray]) -> np.ndarray:
    scores = np.concatenate(scores_by_image)
    return np.argsort(scores, kind="stable")[: np.count_nonzero(scores < 1)]


def _coco(
    image: np.ndarray, label: np.ndarray, rotated: np.ndarray, extent: np.ndarray
) -> list[dict[str, Any]]:
    bbox = np.hstack([extent[:, :2], extent[:, 2:] - extent[:, :2]])
    return [
        dict(image_id=i, category_id=c, obb=obb, bbox=b, area=obb[2] * obb[3])
        for i, c, obb, b in zip(image.tolist(), label.tolist(), rotated.tolist(), bbox.tolist())
    ]
