"""The one function that turns evidence into a diagnosis."""

from __future__ import annotations

import math

from a2e2_mm.diagnosis.breakdown import share_out
from a2e2_mm.diagnosis.notes import notes_on
from a2e2_mm.diagnosis.paper_checks import correlations, modality
from a2e2_mm.diagnosis.result import ClassRow, Diagnosis
from a2e2_mm.diagnosis.rules import Rules
from a2e2_mm.diagnosis.signs import read_signs
from a2e2_mm.diagnosis.tables import class_rows, geometry_summary, pair_rows
from a2e2_mm.diagnosis.wording import verdict_for
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.measurements import take_measurements


def diagnose(evidence: Evidence) -> Diagnosis:
    measurements = take_measurements(evidence)
    rules = Rules(read_signs(measurements), evidence.settings.min_confusion)
    findings = rules.findings()
    accounted, breakdown = share_out(findings, rules.signs.confusion[0].astype(int))
    verdicts = [verdict_for(*pair, rules, measurements) for pair in zip(findings, accounted)]
    verdicts.sort(
        key=lambda v: (v.source == "inconclusive", -v.errors_at_stake, -v.errors, -v.value)
    )
    geometry = geometry_summary(measurements)
    classes = class_rows(measurements, rules.wide[0] & rules.wide_at_any_scale)
    pairs, outcomes = pair_rows(measurements), measurements.outcomes
    tiers = [pair.tier for pair in pairs]
    labels = [*measurements.classes, "background"]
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
        notes=list(notes_on(measurements, geometry, bool(rules.trained))),
        tier_counts={tier: tiers.count(tier) for tier in ("valid", "top2", "one-sided")},
        confusion=outcomes and {"labels": labels, "matrix": outcomes.confusion.matrix.tolist()},
        paper_checks={
            "correlations": correlations(classes, pairs, verdicts, evidence.fit),
            "modality": modality(measurements),
        },
        measurements=measurements,
    )


def _mean_ap(classes: list[ClassRow]) -> float:
    scored = [row.ap for row in classes if row.evaluated_count]
    return sum(scored) / len(scored) if scored else math.nan
