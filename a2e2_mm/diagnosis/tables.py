"""The rows of a diagnosis: each quantity with its interval, or the reason that it has no value."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from a2e2_mm.diagnosis.result import ClassRow, Geometry, PairRow
from a2e2_mm.measure.heterogeneity import MIN_OBJECTS
from a2e2_mm.measure.measurements import Measurements
from a2e2_mm.measure.resampling import DRAWS, interval

NO_DETECTIONS = "no labelled split was evaluated"
NO_FLOOR = f"there are no reference classes, nor two classes of {MIN_OBJECTS} measured objects"


class _Columns:
    """Named arrays that share an index, a class's or a pair's."""

    def __init__(self) -> None:
        self._columns: dict[str, tuple[np.ndarray, str, np.ndarray | None]] = {}

    def add(self, name: str, values: np.ndarray, why_undefined: str) -> None:
        self._columns[name] = values, why_undefined, None

    def add_draws(self, name: str, draws: np.ndarray, blocks: Any, why_undefined: str) -> None:
        self._columns[name] = draws[0], why_undefined, interval(draws, blocks)

    def row(self, index: Any) -> dict[str, Any]:
        row: dict[str, Any] = {"intervals": {}, "reasons": {}}
        for name, (values, why_undefined, bounds) in self._columns.items():
            value = values[index]
            row[name] = tuple(value.tolist()) if value.ndim else float(value)
            if np.isnan(value).any():
                row["reasons"][name] = why_undefined
            elif bounds is not None:
                row["intervals"][name] = bounds[index].tolist()
                if np.isnan(bounds[index]).any():
                    row["reasons"][f"intervals.{name}"] = "it rests on fewer than three scenes"
        return row


def _why_no_posterior(measurements: Measurements) -> str:
    return f"there is no posterior: {measurements.evidence.run.no_posterior or 'no model was run'}"


def class_rows(measurements: Measurements) -> list[ClassRow]:
    names, shapes = measurements.classes, measurements.labelled
    outcomes, biases, fit = measurements.outcomes, measurements.biases, measurements.evidence.fit
    columns, missing = _Columns(), np.full((1 + DRAWS, len(names)), np.nan)

    blocks, too_few = shapes.gaussians.blocks[:, None], "it has fewer than two measured objects"
    columns.add_draws("size_mean", shapes.gaussians.mean, blocks, "it has no measured object")
    columns.add_draws("cv", shapes.dispersion.cv, blocks, too_few)
    has_floor = np.isfinite(shapes.dispersion.floor[0]).all()
    columns.add_draws(
        "excess_cv", shapes.dispersion.excess, blocks, too_few if has_floor else NO_FLOOR
    )

    why = _why_no_posterior(measurements)
    variance = biases.variance if biases else missing
    columns.add_draws("bias_variance", variance, biases.blocks if biases else 0, why)
    rank = 1 + (variance[0] > variance[0, :, None]).sum(axis=1) + 0 * variance[0]
    columns.add("bias_variance_rank", rank, why)
    columns.add("positive_rois", fit.positive_rois.round() if fit else missing[0], why)

    if outcomes is None:
        evaluated = np.zeros(len(names), int)
        for name in ("retention", "precision", "recall", "ap"):
            columns.add(name, missing[0], NO_DETECTIONS)
    else:
        counts = outcomes.confusion
        objects, found = counts.by_block[:, :-1].sum(axis=2), counts.by_block[:, :, :-1].sum(axis=1)
        evaluated, absent = objects.sum(axis=0), "the evaluated split has no object of it"
        why = "it has no training object, or nothing was detected"
        columns.add_draws("retention", outcomes.retention, found.any(axis=1).sum(), why)
        why = "it was never predicted at the score threshold"
        columns.add_draws("precision", counts.precision, (found > 0).sum(axis=0), why)
        columns.add_draws("recall", counts.recall, (objects > 0).sum(axis=0), absent)
        columns.add("ap", outcomes.ap, absent)

    least_excess = interval(shapes.dispersion.excess, blocks)[..., 0]
    wide = (least_excess > 0) & (measurements.sizes.unreliable_because is None)
    rows = []
    for label, name in enumerate(names):
        shares = biases.rival_shares[label] if biases else missing[0]
        rows.append(
            ClassRow(
                name=name,
                count=int(shapes.gaussians.count[label]),
                train_count=int(measurements.train_count[label]),
                evaluated_count=int(evaluated[label]),
                heterogeneity="consistent" if wide[label].any() else "inconclusive",
                toward=names[shares.argmax()] if np.isfinite(shares).all() else None,
                **columns.row(label),
            )
        )
        if rows[-1].toward is None:
            rows[-1].reasons["toward"] = (
                "it has no rival" if biases else _why_no_posterior(measurements)
            )
    return rows


def pair_rows(measurements: Measurements) -> list[PairRow]:
    names, contest, outcomes = measurements.classes, measurements.contest, measurements.outcomes
    columns, missing = _Columns(), np.full((len(names),) * 2, np.nan)

    blocks = measurements.labelled.gaussians.blocks
    why = "a class has under three measured objects, or its boxes have one shape or one size"
    columns.add_draws("bc", measurements.labelled.bc, np.minimum.outer(blocks, blocks), why)
    matrix = outcomes.confusion.matrix[:-1, :-1] if outcomes else missing
    columns.add("errors", matrix + matrix.T, NO_DETECTIONS)

    if contest is None:
        why = _why_no_posterior(measurements) if outcomes else NO_DETECTIONS
        for name in ("mi", "total_entropy", "aleatoric_entropy"):
            columns.add(name, missing, why)
            columns.add(f"{name}_sampled", missing, why)
    else:
        why = "neither class was ever the top-1 prediction"
        for name, exact, sampled in (
            ("mi", contest.mi, contest.mi_sampled),
            ("total_entropy", contest.total, contest.total_sampled),
            (
                "aleatoric_entropy",
                contest.total - contest.mi,
                contest.total_sampled - contest.mi_sampled,
            ),
        ):
            columns.add_draws(name, exact, contest.blocks, why)
            columns.add(f"{name}_sampled", sampled, why)

    rows = []
    for a, b in combinations(range(len(names)), 2):
        tier, rois = (str(contest.tier[a, b]), int(contest.count[a, b])) if contest else ("", 0)
        row = columns.row((a, b))
        if not tier:
            row["reasons"]["tier"] = why
        if outcomes:
            row["errors"] = int(row["errors"])
        rows.append(PairRow(a=names[a], b=names[b], tier=tier or None, rois=rois, **row))
    return rows


def geometry_summary(measurements: Measurements) -> Geometry:
    sizes, annotations = measurements.sizes, measurements.evidence.annotations
    spread = measurements.labelled.dispersion
    setters = [n for n, w in zip(measurements.classes, spread.floor_weights) if (w > 0).any()]
    method = (
        f"the mean CV of the reference classes {', '.join(setters)}"
        if measurements.evidence.settings.reference_classes
        else f"the mean CV of the {len(setters)} classes that are no wider than the median class"
    )
    suspects = [
        {
            "where": annotations.where(sizes.row[entry]),
            "row": int(sizes.row[entry]),
            "class": measurements.classes[sizes.label[entry]],
            "problem": "size outlier" if sizes.outlier[entry] else "corner order",
            "size": sizes.sides[entry].round(2).tolist(),
        }
        for entry in np.flatnonzero(sizes.swapped | sizes.outlier)
    ]
    first = measurements.first_sighting
    return Geometry(
        unit=sizes.unit,
        axes=sizes.axes,
        axes_reason=sizes.axes_reason,
        noise_floor=tuple(spread.floor[0].tolist()),
        noise_floor_method=method,
        size_verdicts_withheld=sizes.unreliable_because,
        repeated_objects=int((first != np.arange(len(first))).sum()),
        unknown_scale_images=annotations.image_names[sizes.unknown_scale_images].tolist(),
        zero_area_boxes=[annotations.where(row) for row in sizes.zero_area_rows],
        unread_labels=list(annotations.unread),
        suspect_boxes=suspects,
        reasons={} if np.isfinite(spread.floor[0]).all() else {"noise_floor": NO_FLOOR},
    )
