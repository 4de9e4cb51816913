"""The forecast at four times the images, beside a power law through two real trainings."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

import numpy as np

from a2e2_mm import diagnose
from a2e2_mm.diagnosis.forecasting import learning_curves
from benchmarks.tables import print_table
from benchmarks.verdicts.experiments import SEEDS, Training
from benchmarks.verdicts.scoring import Trial


def power_law(counts: np.ndarray, aps: np.ndarray) -> np.ndarray:
    """1 − AP = c · n^−b through the first two of three (C,) counts, read at the third.

    Where the two do not show a rising curve, it forecasts no change.
    """
    errors, steps = np.maximum(1 - aps, 1e-3), np.diff(np.log(np.maximum(counts, 1)), axis=0)
    exponent = np.log(errors[0] / errors[1]) / np.where(steps[0] > 0, steps[0], np.inf)
    return 1 - errors[1] * np.exp(-np.maximum(exponent, 0) * steps[1])


def report_forecasts(trials: Sequence[Trial], data: Path) -> None:
    rows, by_class = [], []
    for training, now, _ in trials:
        small, full = (
            diagnose(Training(training.experiment, share, SEEDS[0]).evidence(data))
            for share in ("small", "full")
        )
        runs = [run.measurements for run in (small, now, full)]
        counts, aps = (
            np.array([m.train_count for m in runs]),
            np.array([m.outcomes.ap for m in runs]),
        )
        scored = np.flatnonzero(np.isfinite(aps[1])).tolist()
        curves = learning_curves(now)
        times, gained = counts[2] / np.maximum(counts[1], 1), aps[2] - aps[1]
        peer = power_law(counts, aps[:2]) - aps[1]
        by_class += [(*curves.mean_gain(times, [c]), peer[c], gained[c]) for c in scored]
        gain, margin = curves.mean_gain(times, scored)
        totals = np.array([[small.mean_ap], [now.mean_ap]])
        total_peer = power_law(counts.sum(axis=1, keepdims=True), totals)[0] - now.mean_ap
        rows.append(
            (training.folder.name, now.mean_ap, gained[scored].mean(), gain, margin, total_peer)
        )
    print_table(("training", "mAP", "real gain", "forecast", "± at 90%", "power law"), rows)
    real, ours, margin, peer = np.array([row[2:] for row in rows]).T
    summary = []
    for name, (forecast, width, law, truth) in {
        "mAP": (ours, margin, peer, real),
        "each class's AP": np.array(by_class).T,
    }.items():
        error = np.abs(forecast - truth)
        covered = f"{(error <= width).sum()} of {len(error)}"
        summary.append((name, error.mean(), np.abs(law - truth).mean(), covered))
    print_table(("gain in", "mean error", "the power law's", "inside the 90% interval"), summary)
