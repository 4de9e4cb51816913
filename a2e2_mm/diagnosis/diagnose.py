"""The one function that turns evidence into a diagnosis."""

from __future__ import annotations

import math

import numpy as np

from a2e2_mm.diagnosis.breakdown import error_matrix, share_out
from a2e2_mm.diagnosis.findings import find
from a2e2_mm.diagnosis.notes import notes_on
from a2e2_mm.diagnosis.paper_checks import correlations, modality
from a2e2_mm.diagnosis.result import ClassRow, Diagnosis
from a2e2_mm.diagnosis.tables import class_rows, geometry_summary, pair_rows
from a2e2_mm.diagnosis.verdicts import merged, verdict_for
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.measurements import take_measurements


def diagnose(evidence: Evidence) -> Diagnosis:
    """Measure the evidence, and judge each class and pair that loses objects.

    Returns:
        Where mAP goes, and the verdicts: first the settled ones, each group by falling price.
    """
    measurements = take_measurements(evidence)
    findings = merged(find(measurements))
    accounted, breakdown = share_out(findings, error_matrix(measurements))
    verdicts = [verdict_for(*pair, measurements) for pair in zip(findings, accounted)]
    verdicts.sort(key=lambda v: (v.source == "inconclusive", -np.nan_to_num(v.map_gain), -v.value))
    geometry, classes = geometry_summary(measurements), class_rows(measurements)
    pairs, outcomes = pair_rows(measurements), measurements.outcomes
    tiers = [pair.tier for pair in pairs]
    labels = [*measurements.classes, "background"]
    matrix = outcomes and outcomes.confusion.matrix.tolist()
    return Diagnosis(
        metrics=evidence.run.metrics,
        mean_ap=_mean_ap(classes),
        losses=outcomes.prices.by_kind(measurements.classes) if outcomes else [],
        losses_by_shape=outcomes.prices.by_shape() if outcomes else [],
        geometry=geometry,
        classes=classes,
        pairs=pairs,
        verdicts=verdicts,
        error_breakdown=breakdown if measurements.outcomes else None,
        notes=list(notes_on(measurements, geometry)),
        tier_counts={tier: tiers.count(tier) for tier in ("valid", "top2", "one-sided")},
        confusion=dict(labels=labels, matrix=matrix) if outcomes else None,
        paper_checks={
            "correlations": correlations(classes, pairs, verdicts, evidence.fit),
            "modality": modality(measurements),
        },
        label_issues=measurements.audit.issues if measurements.audit else [],
        measurements=measurements,
    )


def _mean_ap(classes: list[ClassRow]) -> float:
    scored = [row.ap for row in classes if row.evaluated_count]
    return sum(scored) / len(scored) if scored else math.nan
