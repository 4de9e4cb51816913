"""Find objects that look like another class than their label says.

A detector's classifier learns a systematic slip, so its probabilities excuse it. Its features do
not: the object still lies among its true class. Shapes: K objects, D features, C classes.
"""

from __future__ import annotations

import numpy as np
from scipy.special import softmax

from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.audit.suspects import SURE, Suspects, of_usual_size
from a2e2_mm.measure.audit.votes import kernel_features, left_out_votes
from a2e2_mm.measure.average_precision import split_by_class
from a2e2_mm.measure.matching import Matching
from a2e2_mm.measure.overlap import overlaps_in_batches
from a2e2_mm.measure.recognition import passes_for_background

OBJECTS_AT_ONCE = 25_000  # More are dealt into equal parts, which are audited one by one.
DISPUTED_WEIGHT = 0.02  # In the second fit, of a label that the first one disagrees with.
CLEAR_LOG_ODDS = 5.5  # Of an object with the median vote, against a class beyond `SURE_GAP`.
BORROWED = 20  # Objects' worth of a wider estimate, that each rate starts from.
# A score fades to 0 between these values of each pair's two statistics.
COIN_TOSS_SHARE = (0.33, 0.42)
TOLD_APART = (0.05, 0.2)
ONE_CLOUD_GAP, SURE_GAP = 2.7, 4  # The first is that of one Gaussian that is cut in two.
FEWEST_FOR_GAP = 5
SCORES_ONLY = 0.75  # Without features, a slip is much like a confident mistake of the model.


def wrong_classes(evidence: Evidence, matching: Matching) -> tuple[Suspects, np.ndarray]:
    """Every described object, with the class that it most looks like beside its own.

    And for each row of the annotations, how distinct those two classes are, from 0 to 1. Two that
    form one cloud have objects on the wrong side whatever their labels are.
    """
    annotations = evidence.annotations
    rows, features = _descriptions(evidence, matching)
    label, image = annotations.label[rows], annotations.image[rows]
    held_out = (annotations.split != "train")[image]
    rival, (score, gap) = label.copy(), np.zeros((2, len(rows)))
    judged = np.flatnonzero(~annotations.ignored[rows] & features.any(axis=1))
    judged = judged[np.argsort(label[judged], kind="stable")]
    parts = -(-len(judged) // OBJECTS_AT_ONCE)
    for own in (judged[part::parts] for part in range(parts)):
        rival[own], score[own], gap[own] = _audit(features[own], label[own], held_out[own])
    if evidence.objects is None:
        score *= SCORES_ONLY
    corners = annotations.corners[rows]
    sure = (score >= SURE) & (gap >= SURE_GAP) & of_usual_size(corners, rival, annotations)
    if evidence.objects is not None:  # What a model cannot even find, it cannot judge.
        sure &= ~passes_for_background(evidence.objects.logits)
    distinct = np.zeros(len(annotations.label))
    distinct[rows] = np.interp(gap, (ONE_CLOUD_GAP, SURE_GAP), (0, 1))
    return Suspects(image, rows, rival, corners, score, sure), distinct


def _descriptions(evidence: Evidence, matching: Matching) -> tuple[np.ndarray, np.ndarray]:
    """Rows in the annotations and their features, or failing those, their detections' scores."""
    if evidence.objects is not None:
        return evidence.objects.row, evidence.objects.features
    detections, truth = matching.detections, matching.truth
    scores = np.zeros((len(truth.row), matching.classes + 1), np.float16)
    for pairs in overlaps_in_batches(detections, truth, matching.iou_threshold):
        cell = pairs.truth, detections.label[pairs.detection]
        np.maximum.at(scores, cell, detections.score[pairs.detection].clip(0, 1))
    best = scores.max(axis=1)
    scores[:, -1] = (1 - best) * (best > 0)
    return truth.row, np.sqrt(scores)


def _audit(
    features: np.ndarray, label: np.ndarray, held_out: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(K,) the rival class, the chance that the label is wrong, and the two classes' gap.

    By Bayes' rule, P(true class t | look, label) ∝ P(t | look) P(label | t).
    """
    present, label = np.unique(label, return_inverse=True)
    rows, features = np.arange(len(label)), kernel_features(features)
    first = left_out_votes(features, label, np.ones(len(label)))
    agreed = first.argmax(axis=1) == label
    votes = left_out_votes(features, label, np.where(agreed, 1, DISPUTED_WEIGHT))
    seen, depth = votes.argmax(axis=1), votes.max(axis=1)

    gaps = _gaps(first, seen)
    slopes = CLEAR_LOG_ODDS / np.median(depth) * np.interp(gaps, (2, SURE_GAP), (0.5, 1))
    look = slopes[label] * (votes - votes[rows, label, None])
    true = softmax(look + np.log(_slip_rates(seen, label, depth)).T[label], axis=1)
    score = 1 - true[rows, label]
    true[rows, label] = -1
    rival = true.argmax(axis=1)
    share, apart = _share_of_look(seen, label, held_out), _told_apart(first, label, held_out)
    trust = np.interp(share, COIN_TOSS_SHARE, (1, 0)) * np.interp(apart, TOLD_APART, (0, 1))
    return present[rival], score * trust[rival, label], gaps[rival, label]


def _slip_rates(seen: np.ndarray, label: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """(C, C) the chance that an object of the row's class has the column's label.

    A slip befalls clear and unclear objects alike, and the model errs on the unclear ones. So the
    rates are counted on the clearer half of each class: the anchor points of Liu and Tao (2016).
    A rate that is much higher in the other half is still falling, and is cut by that ratio squared.
    """
    classes, clear = label.max() + 1, np.zeros(len(label), bool)
    for own in split_by_class(seen, classes):
        clear[own[np.argsort(depth[own])[len(own) // 2 :]]] = True
    counts, unclear = _tally(seen, label, clear), _tally(seen, label, ~clear)
    counts *= np.minimum((counts + 2) / (unclear + 2), 1) ** 2
    overall = (counts.sum() - counts.trace() + 1) / (counts.sum() + 2)
    counts += BORROWED * (np.eye(classes) + overall / classes)
    return counts / counts.sum(axis=1, keepdims=True)


def _share_of_look(seen: np.ndarray, label: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """(C, C) of the objects that look like the row's class, the share with the column's label.

    Only those with either label count. Near one half, neither label is the wrong one. The model
    may know training objects by heart, so the share among held-out ones counts if it is higher.
    """
    every, unseen = _tally(seen, label, np.ones(len(label), bool)), _tally(seen, label, held_out)
    share = every / (every + every.diagonal()[:, None] + 1)
    pair = unseen + unseen.diagonal()[:, None]
    return np.maximum(share, (unseen + BORROWED * share) / (pair + BORROWED))


def _told_apart(votes: np.ndarray, label: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """(C, C) Youden's J for each pair, on held-out objects: 0 for a guess, 1 for no error."""
    crossed = [
        np.average(votes[own] > votes[own, c, None], axis=0, weights=held_out[own] + 2 / len(own))
        for c, own in enumerate(split_by_class(label, votes.shape[1]))
    ]
    return 1 - np.array(crossed) - np.transpose(crossed)


def _gaps(votes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """(C, C) the distance between two classes' objects in standard deviations, by their looks."""
    mean, variance = np.full((2, votes.shape[1], votes.shape[1]), np.nan)
    for c, own in enumerate(split_by_class(seen, votes.shape[1])):
        if len(own) >= FEWEST_FOR_GAP:
            lead = votes[own, c, None] - votes[own]
            mean[c], variance[c] = lead.mean(axis=0), lead.var(axis=0)
    return np.nan_to_num((mean + mean.T) / np.sqrt((variance + variance.T) / 2 + 1e-9))


def _tally(seen: np.ndarray, label: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    classes = label.max() + 1
    return np.bincount(seen * classes + label, chosen, classes**2).reshape(classes, classes)
