"""Audit the labels of the training and evaluated splits, by what the model sees in the images."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterator

import numpy as np

from a2e2_mm.evidence.records import Evidence, Truth
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.measure.audit.loose_boxes import loose_boxes
from a2e2_mm.measure.audit.missing_labels import missing_labels
from a2e2_mm.measure.audit.suspects import LISTED, Suspects
from a2e2_mm.measure.audit.wrong_classes import wrong_classes
from a2e2_mm.measure.average_precision import mean_ap
from a2e2_mm.measure.boxes import from_corners
from a2e2_mm.measure.matching import Matching

WRONG_CLASS, MISSING, LOOSE = "wrong-class", "missing", "loose"


@dataclass(frozen=True)
class LabelIssue:
    """One row of label_issues.csv."""

    split: str
    image: str
    label_file: str
    line: int | None  # None for a missing label.
    kind: str
    label: str | None  # None for a missing label.
    suggested: str
    score: float  # The estimated probability that the label is wrong.
    corners: tuple[float, ...]  # The label's own for a wrong class, else the suggested box.
    sure: bool  # Sure enough for a verdict, and for the corrected mAP.
    image_index: int  # In the annotations.
    row: int | None  # In the annotations.


@dataclass(frozen=True)
class LabelAudit:
    issues: list[LabelIssue]  # Surest first.
    wrong_class: Suspects  # The sure issues of each kind, in both splits, as columns.
    missing: Suspects
    loose: Suspects
    distinct: np.ndarray  # For each label, from 0 to 1, its class and the one it most looks like.
    corrected_truth: Truth  # The evaluated split's, with its sure issues corrected.
    corrected_map: float


def audit_labels(evidence: Evidence, matching: Matching) -> LabelAudit:
    """``matching`` is that of the evidence's own detections and ground truth."""
    renamed, distinct = wrong_classes(evidence, matching)
    found = {
        WRONG_CLASS: renamed,
        MISSING: Suspects(*map(np.concatenate, zip(*missing_labels(evidence, matching)))),
        LOOSE: loose_boxes(evidence, matching),
    }
    issues = [i for kind in found for i in _issues(kind, found[kind], evidence.annotations)]
    issues.sort(key=lambda issue: -issue.score)
    wrong_class, missing, loose = (own.where(own.sure) for own in found.values())
    truth = _corrected(matching.truth, evidence.annotations, wrong_class, missing, loose)
    corrected_map = mean_ap(replace(evidence, truth=truth))
    return LabelAudit(issues, wrong_class, missing, loose, distinct, truth, corrected_map)


def _issues(kind: str, suspects: Suspects, labels: Annotations) -> Iterator[LabelIssue]:
    image, row, suggested, corners, score, sure = suspects.where(suspects.score >= LISTED)
    names, absent = np.array(labels.classes, object), np.full(len(row), None)
    labelled = kind != MISSING
    columns = (  # In the order of the fields.
        labels.split[image],
        labels.image_names[image],
        labels.label_files[image],
        labels.line[row] if labelled else absent,
        np.full(len(row), kind, object),
        names[labels.label[row]] if labelled else absent,
        names[suggested],
        score,
        np.rec.fromarrays(corners.reshape(-1, 8).T),  # Its rows become tuples.
        sure,
        image,
        row if labelled else absent,
    )
    return map(LabelIssue, *(column.tolist() for column in columns))


def _corrected(
    truth: Truth, labels: Annotations, renamed: Suspects, missing: Suspects, loose: Suspects
) -> Truth:
    label, box, columns = truth.label.copy(), truth.box.copy(), truth.box.shape[1]
    _, at, issue = np.intersect1d(truth.row, renamed.row, return_indices=True)
    label[at] = renamed.suggested[issue]
    _, at, issue = np.intersect1d(truth.row, loose.row, return_indices=True)
    box[at] = from_corners(loose.corners[issue], columns)
    added = missing.where(labels.split[missing.image] != "train")
    image = np.append(truth.image, added.image)
    order = np.argsort(image, kind="stable")
    return Truth(
        image=image[order],
        label=np.append(label, added.suggested)[order],
        box=np.concatenate([box, from_corners(added.corners, columns)])[order],
        ignored=np.append(truth.ignored, np.zeros(len(added.row), bool))[order],
        row=np.append(truth.row, added.row)[order],
    )
