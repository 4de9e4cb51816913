"""Find objects that have no label, among the detections that lie on none."""

from __future__ import annotations

import numpy as np

from a2e2_mm.evidence.records import Boxes, Detections, Evidence
from a2e2_mm.measure.audit.suspects import Suspects, of_usual_size
from a2e2_mm.measure.average_precision import split_by_class
from a2e2_mm.measure.boxes import as_rotated, to_corners
from a2e2_mm.measure.matching import Matching
from a2e2_mm.measure.overlap import overlaps_in_batches

LOWEST_SCORE = 0.05
CONFIDENT = 0.5  # No class's bar is lower, however low its labelled objects score.
SAME_OBJECT_IOU = 0.3
BORROWED = 10  # Objects' worth of the odds over all classes, that each class's odds start from.
SURE_MISSING = 0.6  # Lower than for other kinds, since this estimate errs on the low side.


def missing_labels(evidence: Evidence, matching: Matching) -> list[Suspects]:
    """The suspects of the evaluated split, and those of the fitted training images.

    If a share ρ of a class's objects has no label, a detector learns the score s = (1 − ρ) p for a
    place that holds an object with probability p. A detection on no label is then an object with
    probability w = ρ / (1 − ρ) · s / (1 − s) (Elkan and Noto, KDD 2008). Scores are only roughly
    calibrated, so the result is 1 − exp(−w), which stays below 1.

    The odds ρ / (1 − ρ) are counted among the detections above the class's bar, where false
    positives are rare: those on no label, against those on one.
    """
    annotations, objects = evidence.annotations, evidence.objects
    bar, above_bar = _bars(matching)
    splits = [(matching.detections, above_bar)]
    if evidence.train_detections is not None and objects is not None:
        # Only unlabelled detections are kept from training, so the others are inferred.
        rows = objects.row[annotations.split[annotations.image[objects.row]] == "train"]
        fitted, evaluated = (
            np.bincount(label, minlength=matching.classes)
            for label in (annotations.label[rows], matching.truth.label)
        )
        splits.append((evidence.train_detections, fitted * (above_bar + 0.5) / (evaluated + 1)))
    return [_suspects(evidence, detections, bar, labelled) for detections, labelled in splits]


def _bars(matching: Matching) -> tuple[np.ndarray, np.ndarray]:
    """(C,) the median score of each class's detections on a label, and how many reach it."""
    chosen = matching.first_choice[matching.first_choice >= 0]
    label, score = matching.detections.label[chosen], matching.detections.score[chosen]
    groups = split_by_class(label, matching.classes)
    bar = np.array([max(np.median(score[own]), CONFIDENT) if len(own) else 1 for own in groups])
    return bar, np.bincount(label[score >= bar[label]], minlength=matching.classes)


def _suspects(
    evidence: Evidence, detections: Detections, bar: np.ndarray, labelled: np.ndarray
) -> Suspects:
    rows = np.flatnonzero(detections.score >= LOWEST_SCORE)
    rows = rows[np.argsort(-detections.score[rows], kind="stable")]
    boxes = Boxes(detections.image[rows], detections.label[rows], as_rotated(detections.box[rows]))
    clear = _clear_of_labels(boxes, evidence)
    kept = np.flatnonzero(clear)
    kept = kept[_leads(Boxes(boxes.image[kept], boxes.label[kept], boxes.box[kept]))]
    rows, label = rows[kept], boxes.label[kept]
    corners = to_corners(detections.box[rows])
    clear = clear[kept] * of_usual_size(corners, label, evidence.annotations)

    score = np.minimum(detections.score[rows].astype(float), 0.999)
    unlabelled = np.bincount(label, clear * (detections.score[rows] >= bar[label]), len(bar))
    overall = (unlabelled.sum() + 1) / (labelled.sum() + BORROWED)
    odds = (unlabelled + BORROWED * overall) / (labelled + BORROWED)
    chance = clear * -np.expm1(-odds[label] * score / (1 - score))
    sure = (chance >= SURE_MISSING) & (score >= CONFIDENT)
    return Suspects(boxes.image[kept], np.full(len(rows), -1), label, corners, chance, sure)


def _clear_of_labels(boxes: Boxes, evidence: Evidence) -> np.ndarray:
    """From 1 down to 0, as a box comes to overlap a label, or to be a part of one.

    A box inside a label of another class can be an object, as a ship in a harbour is.
    """
    annotations = evidence.annotations
    rows = np.flatnonzero(np.isin(annotations.image, boxes.image))
    box = as_rotated(annotations.corners[rows].reshape(-1, 8))
    labels = Boxes(annotations.image[rows], annotations.label[rows], box)
    clear = np.ones(len(boxes.box))
    for found, label, inside in overlaps_in_batches(boxes, labels, 0.1, np.ones(len(rows), bool)):
        area = boxes.box[found, 2:4].prod(axis=1)
        iou = inside * area / (box[label, 2:4].prod(axis=1) + (1 - inside) * area + 1e-12)
        may_be_part = (boxes.label[found] == labels.label[label]) | annotations.ignored[rows[label]]
        np.minimum.at(clear, found, np.interp(iou, (0.1, 0.4), (1, 0)))
        np.minimum.at(clear, found, np.interp(inside * may_be_part, (0.4, 0.8), (1, 0)))
    return clear


def _leads(ranked: Boxes) -> np.ndarray:
    """Whether no earlier box, of whatever class, shows the same object."""
    leads = np.ones(len(ranked.box), bool)
    for later, earlier, _ in overlaps_in_batches(ranked, ranked, SAME_OBJECT_IOU):
        leads[later[earlier < later]] = False
    return leads
