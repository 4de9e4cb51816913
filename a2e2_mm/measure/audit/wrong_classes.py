"""Find objects that look like another class than their label says.

A classifier learns a systematic slip, so its probabilities excuse it. Its features do not: the
object still lies among its true class. Shapes: K objects, D features, C classes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.audit.suspects import Suspects, chance_wrong, t_density
from a2e2_mm.measure.average_precision import split_by_class
from a2e2_mm.measure.matching import Matching
from a2e2_mm.measure.overlap import overlaps_in_batches

SAMPLED = 400  # Objects of each class that give its centre and spread.
OBJECTS_AT_ONCE = 2**13
LEAST_SPREAD = 0.02
SURE = 0.9


class _Classes(NamedTuple):
    """A margin is an object's cosine to another class's centre, less that to its own."""

    centres: np.ndarray  # (C, D)
    margin: np.ndarray  # (C, C) the median of the row's objects, toward the column
    spread: np.ndarray  # (C, C)
    cosines: np.ndarray  # (2, C) the 5% and 25% quantiles of the cosine to the own centre
    told_apart: np.ndarray  # (C, C) from 0, for a coin toss, to 1


def wrong_classes(evidence: Evidence, matching: Matching) -> Suspects:
    annotations, count = evidence.annotations, matching.classes
    rows, features = _descriptions(evidence, matching)
    label, image = annotations.label[rows], annotations.image[rows]
    classes = _fit_classes(features, label, annotations.split[image] != "train", count)
    rival, margin, cosine = _nearest_rivals(features, label, classes.centres)
    if_right = t_density(margin, classes.margin[label, rival], classes.spread[label, rival])
    if_wrong = t_density(-margin, classes.margin[rival, label], classes.spread[rival, label])
    odd, typical = classes.cosines[:, rival]
    typicality = np.exp(
        -(np.maximum((typical - cosine) / (typical - odd + LEAST_SPREAD), 0) ** 2) * 2
    )
    trust = classes.told_apart[label, rival] * (margin > 0)
    size = np.repeat(np.bincount(label, minlength=count), count)
    ratio = if_wrong / if_right * typicality * trust
    score = chance_wrong(ratio, label * count + rival, size) * trust
    # Scores alone cannot tell a wrong label from a confident mistake of the model.
    sure = (score >= SURE) & (evidence.objects is not None)
    return Suspects(image, rows, rival, annotations.corners[rows], score, sure)


def _descriptions(evidence: Evidence, matching: Matching) -> tuple[np.ndarray, np.ndarray]:
    """Rows in the annotations and their features, or failing those, their scores for each class."""
    if evidence.objects is not None:
        rows, features = evidence.objects.row, evidence.objects.features
    else:
        detections, rows = matching.detections, matching.truth.row
        features = np.zeros((len(rows), matching.classes), np.float16)
        for pairs in overlaps_in_batches(detections, matching.truth, matching.iou_threshold):
            cell = pairs.truth, detections.label[pairs.detection]
            np.maximum.at(features, cell, np.sqrt(detections.score[pairs.detection].clip(0, 1)))
    judged = ~evidence.annotations.ignored[rows] & features.any(axis=1)
    return rows[judged], features[judged]


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def _fit_classes(
    features: np.ndarray, label: np.ndarray, held_out: np.ndarray, count: int
) -> _Classes:
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.permutation(own)[:SAMPLED] for own in split_by_class(label, count)])
    features, label, held_out = _unit(features[rows]), label[rows], held_out[rows]
    groups = [(c, own) for c, own in enumerate(split_by_class(label, count)) if len(own)]
    centres, members = np.zeros((count, features.shape[1]), np.float32), np.ones(len(rows), bool)
    for _ in range(4):
        for c, own in groups:
            centres[c] = features[own[members[own] | ~members[own].any()]].mean(axis=0)
        centres = _unit(centres)
        cosine = features @ centres.T
        members = cosine.argmax(axis=1) == label

    (margin, spread, crossed), cosines = np.zeros((3, count, count)), np.ones((2, count))
    for c, own in groups:
        margins, kept = cosine[own] - cosine[own, c, None], members[own] | ~members[own].any()
        margin[c], spread[c] = np.quantile(margins[kept], [0.5, 0.84], axis=0)
        cosines[:, c] = np.quantile(cosine[own[kept], c], [0.05, 0.25])
        weight = held_out[own] + 2 / len(own)
        crossed[c] = weight @ (margins > 0) / weight.sum()
    told_apart = np.interp(1 - crossed - crossed.T, (0.2, 0.5), (0, 1))
    return _Classes(centres, margin, np.maximum(spread - margin, LEAST_SPREAD), cosines, told_apart)


def _nearest_rivals(
    features: np.ndarray, label: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(K,) the nearest other class, the margin toward it, and the cosine to it."""
    rival, (own, other) = np.zeros(len(label), int), np.zeros((2, len(label)))
    for start in range(0, len(label), OBJECTS_AT_ONCE):
        part = slice(start, start + OBJECTS_AT_ONCE)
        cosine = _unit(features[part]) @ centres.T
        cell = np.arange(len(cosine)), label[part]
        own[part], cosine[cell] = cosine[cell], -2
        rival[part], other[part] = cosine.argmax(axis=1), cosine.max(axis=1)
    return rival, other - own, other
