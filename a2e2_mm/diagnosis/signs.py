"""What the rules may look at.

The leading axis holds V variants: the data as it is, the bootstrap draws, then two other priors.
What cannot be measured is NaN, so that every comparison with it is false.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.measure.geometry.scale import within_scene_variance
from a2e2_mm.measure.geometry.sizes import class_members
from a2e2_mm.measure.heterogeneity import floor_for_size
from a2e2_mm.measure.measurements import Measurements
from a2e2_mm.measure.resampling import DRAWS, ratio

RESAMPLED = slice(1, 1 + DRAWS)
OTHER_PRIORS = slice(1 + DRAWS, None)
STRONGER_PRIOR = -1
ODD_SIZE = 6.0  # The squared Mahalanobis distance that 5% of a class's own objects exceed.


@dataclass(frozen=True)
class Signs:
    has_detections: bool
    has_posterior: bool
    size_doubt: str | None
    train_count: np.ndarray  # (C,)
    confusion: np.ndarray  # (V, C + 1, C + 1)
    confusion_by_block: np.ndarray  # (blocks, C + 1, C + 1)
    retention: np.ndarray  # (V, C)
    bias_variance: np.ndarray  # (V, C)
    mi: np.ndarray  # (V, C, C)
    total_entropy: np.ndarray  # (V, C, C)
    valid: np.ndarray  # (C, C) both classes are ever predicted
    measured: np.ndarray  # (C,) objects behind the sizes
    size_blocks: np.ndarray  # (C,)
    bc: np.ndarray  # (V, C, C)
    cv: np.ndarray  # (V, C, 2)
    floor: np.ndarray  # (V, C, 2)
    is_reference: np.ndarray  # (C,)
    scale_free_cv: np.ndarray  # (C, 2) the part of the CV that no change of scale explains
    odd_sized: np.ndarray  # (C, C) the share of a pair's errors whose size gives the error away


def read_signs(measurements: Measurements) -> Signs:
    classes, trusted = len(measurements.classes), measurements.trusted
    outcomes, biases, contest = measurements.outcomes, measurements.biases, measurements.contest
    no_class, no_pair = np.full((1 + DRAWS, classes), np.nan), np.full(trusted.bc.shape, np.nan)
    no_counts = np.zeros((1 + DRAWS, classes + 1, classes + 1))
    sizes = measurements.sizes
    pixel = ratio(
        np.bincount(sizes.label, sizes.pixel, classes), measurements.labelled.gaussians.count
    )
    floor = floor_for_size(trusted.dispersion, trusted.gaussians.mean[0] / pixel[:, None])
    named = bool(measurements.evidence.settings.reference_classes)
    return Signs(
        has_detections=outcomes is not None,
        has_posterior=contest is not None,
        size_doubt=sizes.unreliable_because,
        train_count=measurements.train_count,
        confusion=_variants(outcomes.confusion.draws if outcomes else no_counts),
        confusion_by_block=outcomes.confusion.by_block if outcomes else no_counts[:1],
        retention=_variants(outcomes.retention if outcomes else no_class),
        bias_variance=(
            _variants(biases.variance, biases.variance_other_priors)
            if biases
            else _variants(no_class)
        ),
        mi=_variants(contest.mi, contest.mi_other_priors) if contest else _variants(no_pair),
        total_entropy=(
            _variants(contest.total, contest.total_other_priors) if contest else _variants(no_pair)
        ),
        valid=contest.tier == "valid" if contest else np.zeros((classes, classes), bool),
        measured=trusted.gaussians.count,
        size_blocks=trusted.gaussians.blocks,
        bc=_variants(trusted.bc),
        cv=_variants(trusted.dispersion.cv),
        floor=_variants(floor),
        is_reference=named & (trusted.dispersion.floor_weights.sum(axis=1) > 0),
        scale_free_cv=_scale_free_cv(measurements),
        odd_sized=_odd_sized(measurements),
    )


def _variants(draws: np.ndarray, other_priors: np.ndarray | None = None) -> np.ndarray:
    return np.concatenate([draws, draws[[0, 0]] if other_priors is None else other_priors])


def _scale_free_cv(measurements: Measurements) -> np.ndarray:
    sizes, cv = measurements.sizes, measurements.trusted.dispersion.cv[0]
    if sizes.unit == "m":
        return cv
    result = np.zeros_like(cv)
    for label, members in enumerate(class_members(sizes.label, len(cv))):
        rows = members[~sizes.outlier[members]]
        logs = np.log(sizes.repaired[rows]).T
        within = [within_scene_variance(side, sizes.scene[rows]) for side in logs]
        # A change of scale moves both sides alike, so one side's extra variance is not its work.
        extra = np.maximum(cv[label] ** 2 - cv[label, ::-1] ** 2, 0)
        floor = measurements.trusted.dispersion.floor[0]
        result[label] = np.sqrt(np.maximum(within, floor[::-1] ** 2 + extra))
    return np.minimum(result, cv)


def _odd_sized(measurements: Measurements) -> np.ndarray:
    """Of the objects that two classes take from each other, those of an odd size for the taker."""
    classes, truth, sizes = (
        len(measurements.classes),
        measurements.evidence.truth,
        measurements.sizes,
    )
    if measurements.outcomes is None or truth is None:
        return np.full((classes, classes), np.nan)
    entry = np.full(len(measurements.first_sighting), -1)
    entry[sizes.row[~sizes.outlier]] = np.flatnonzero(~sizes.outlier)
    entry, taker = (
        entry[measurements.first_sighting[truth.row]],
        measurements.outcomes.confusion.taken_for,
    )
    wrong = (entry >= 0) & (taker >= 0) & (taker < classes) & (taker != truth.label)
    taker, gaussians = taker[wrong], measurements.trusted.gaussians
    offset = sizes.repaired[entry[wrong]] - gaussians.mean[0, taker]
    precision = np.linalg.pinv(np.nan_to_num(gaussians.covariance[0]))[taker]
    odd = np.einsum("ni,nij,nj->n", offset, precision, offset) > ODD_SIZE
    cell = truth.label[wrong] * classes + taker
    odd_count, count = (np.bincount(cell, w, classes**2).reshape(classes, -1) for w in (odd, None))
    return ratio(odd_count + odd_count.T, count + count.T)
