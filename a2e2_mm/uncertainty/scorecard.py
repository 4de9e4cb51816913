"""How good the calibration is: fitted on half of the validation scenes, scored on the other."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from a2e2_mm.evidence.records import Boxes
from a2e2_mm.measure.overlap import overlaps
from a2e2_mm.uncertainty.box_errors import BOX_PARTS, pixel_errors
from a2e2_mm.uncertainty.calibration import Calibration
from a2e2_mm.uncertainty.records import (
    ACTIONS,
    HeldOut,
    Judged,
    Predicted,
    Uncertainty,
    joined,
    rows_of,
)

BINS, RUNS = 10, 20


@dataclass(frozen=True)
class Reliability:
    """Bins of equally many detections, by score."""

    score: list[float]
    share_right: list[float]
    calibration_error: float


@dataclass(frozen=True)
class Scorecard:
    detections: int
    raw: Reliability
    calibrated: Reliability
    coverage: dict[str, float]  # Of the 90% intervals. No angle where the labels have none.
    action_shares: dict[str, float]
    wrong_shares: dict[str, float]  # Within each action.


def judge(
    found: Predicted,
    label: np.ndarray,
    box: np.ndarray,
    ignored: np.ndarray,
    scene: int,
    iou_threshold: float,
) -> Judged:
    """One image's detections against its ground truth, without those on ignored objects."""
    count, background = len(found.label), found.logits.shape[1] - 1
    ours, theirs = (
        Boxes(np.zeros(len(b), int), c, b) for c, b in ((found.label, found.box), (label, box))
    )
    pairs = overlaps(ours, theirs, iou_threshold)
    target, order = np.full(count, -1), np.argsort(pairs.iou)
    target[pairs.detection[order]] = pairs.truth[order]
    judged = Judged(
        **vars(found),
        scene=np.full(count, scene),
        true_label=np.append(label, background)[target],
        true_box=np.vstack([box, np.full(5, np.nan)])[target],
    )
    return rows_of(judged, ~np.append(ignored, False)[target])


def cross_fitted(held_out: HeldOut, error_rate: float) -> tuple[Judged, Uncertainty]:
    """Each half of the scenes, with its uncertainty as calibrated on the other half."""
    scenes, rank = np.unique(held_out.judged.scene, return_inverse=True)
    # In runs, since images with neighbouring names are often neighbouring frames of a video.
    first = rank * min(len(scenes), RUNS) // max(len(scenes), 1) % 2 == 0
    halves = [rows_of(held_out.judged, rows) for rows in (first, ~first)]
    fitted = (Calibration(held_out.regressor, half, error_rate) for half in halves[::-1])
    assessed = [fit.assess(half, np.zeros((len(half.box), 4))) for fit, half in zip(fitted, halves)]
    return joined(halves), joined(assessed)


def scorecard(held_out: HeldOut, error_rate: float) -> Scorecard:
    judged, uncertainty = cross_fitted(held_out, error_rate)
    errors = np.abs(pixel_errors(judged.box, judged.true_box))
    covered = (errors <= uncertainty.box_margin)[np.isfinite(errors[:, 0])].mean(axis=0)
    taken = {name: uncertainty.action == index for index, name in enumerate(ACTIONS)}
    return Scorecard(
        detections=len(judged.score),
        raw=reliability(judged.score, judged.right),
        calibrated=reliability(uncertainty.calibrated_score, judged.right),
        coverage=dict(zip(BOX_PARTS[: 5 if held_out.has_angle else 4], covered.tolist())),
        action_shares={name: float(rows.mean()) for name, rows in taken.items()},
        wrong_shares={
            name: float(1 - judged.right[rows].mean()) if rows.any() else math.nan
            for name, rows in taken.items()
        },
    )


def reliability(score: np.ndarray, right: np.ndarray) -> Reliability:
    bins = np.array_split(np.argsort(score), BINS)
    scores, shares = ([float(column[rows].mean()) for rows in bins] for column in (score, right))
    error = np.average(np.abs(np.subtract(scores, shares)), weights=[len(rows) for rows in bins])
    return Reliability(scores, shares, float(error))
