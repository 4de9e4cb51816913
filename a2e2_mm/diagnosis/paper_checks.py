"""The paper's checks (sections 3.3 and 4.4, appendices C to E) on the user's data."""

from __future__ import annotations

import math
from typing import Any, Sequence

import diptest
import numpy as np
from scipy import stats
from scipy.ndimage import gaussian_filter1d
from scipy.signal import find_peaks

from a2e2_mm.diagnosis.result import Check, ClassRow, PairRow, Verdict
from a2e2_mm.evidence.posterior import Fit
from a2e2_mm.measure.geometry.sizes import class_members
from a2e2_mm.measure.measurements import Measurements

MIN_POINTS = 4
MIN_SHAPE_OBJECTS = 20
MAX_DIP_OBJECTS = 72_000  # The end of the dip test's table.
PEAK_PROMINENCE = 0.05


def correlations(
    classes: list[ClassRow], pairs: list[PairRow], verdicts: list[Verdict], fit: Fit | None
) -> list[Check]:
    rows = {row.name: row for row in classes}
    valid = [pair for pair in pairs if pair.tier == "valid"]
    collapsed = {v.classes[0] for v in verdicts if v.source == "collapsed"}
    counts = [row.train_count or math.nan for row in classes]
    return [
        _correlate(
            "aleatoric entropy against BC",
            [(pair.aleatoric_entropy, pair.bc) for pair in pairs],
            "+0.746",
        ),
        _correlate(
            "aleatoric entropy against centroid distance",
            [
                (pair.aleatoric_entropy, math.dist(rows[pair.a].size_mean, rows[pair.b].size_mean))
                for pair in pairs
            ],
            "-0.65",
        ),
        _correlate(
            "MI against the smaller training count",
            [(p.mi, min(rows[p.a].train_count, rows[p.b].train_count)) for p in valid],
            "-0.688",
        ),
        _correlate(
            "σ²_b against 1/n",
            [(row.bias_variance, 1 / count) for row, count in zip(classes, counts)],
            "+0.997",
            "Pearson r",
        ),
        _correlate(
            "excess CV (first axis) against precision",
            [(r.excess_cv[0], r.precision) for r in classes if r.name not in collapsed],
            "-0.75",
        ),
        _correlate(
            "σ²_W against training count",
            list(zip(fit.weight_variance, counts)) if fit else [],
            "-0.91",
        ),
    ]


def _correlate(
    name: str,
    points: Sequence[tuple[float, float]],
    in_the_paper: str,
    statistic: str = "Spearman ρ",
) -> Check:
    table = np.array(points, float).reshape(-1, 2)
    x, y = table[np.isfinite(table).all(axis=1)].T
    if len(x) < MIN_POINTS or not np.ptp(x) or not np.ptp(y):
        why = f"it takes {MIN_POINTS} points that differ"
        reasons = {"value": why, "p_value": why}
        return Check(name, statistic, math.nan, math.nan, len(x), in_the_paper, reasons)
    value, p_value = (stats.pearsonr if statistic == "Pearson r" else stats.spearmanr)(x, y)
    return Check(name, statistic, float(value), float(p_value), len(x), in_the_paper, {})


def modality(measurements: Measurements) -> list[dict[str, Any]]:
    """The three signs of two modes that the paper tried and rejected, for each class and side."""
    sizes, classes, results = measurements.sizes, measurements.classes, []
    for name, members in zip(classes, class_members(sizes.label, len(classes))):
        for axis, values in zip(sizes.axis_names, sizes.sides[members].T):
            if len(values) < MIN_SHAPE_OBJECTS or values.std() < 1e-6 * values.mean():
                continue
            dip, dip_p = diptest.diptest(values[:: len(values) // MAX_DIP_OBJECTS + 1])
            grid, curve = density(values)
            peaks = find_peaks(curve, prominence=PEAK_PROMINENCE * curve.max())[0]
            results.append(
                {
                    "class": name,
                    "axis": axis,
                    "bimodality_coefficient": bimodality_coefficient(values),
                    "dip": float(dip),
                    "dip_p_value": float(dip_p),
                    "density_peaks": grid[peaks].round(2).tolist(),
                }
            )
    return results


def bimodality_coefficient(values: np.ndarray) -> float:
    """Sarle's. A uniform distribution has 0.555, and more suggests two modes."""
    n = len(values)
    skew, kurtosis = stats.skew(values, bias=False), stats.kurtosis(values, bias=False)
    return float((skew**2 + 1) / (kurtosis + 3 * (n - 1) ** 2 / ((n - 2) * (n - 3))))


def density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel density at Scott's bandwidth, binned so that its cost is linear."""
    bandwidth = max(values.std() * len(values) ** -0.2, 1e-3 * values.mean())
    span = values.min() - 3 * bandwidth, values.max() + 3 * bandwidth
    heights, edges = np.histogram(values, 256, span, density=True)
    step = edges[1] - edges[0]
    return edges[:-1] + step / 2, gaussian_filter1d(heights, bandwidth / step)
