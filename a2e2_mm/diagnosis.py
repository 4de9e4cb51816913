"""The one function that turns evidence into a diagnosis."""

from __future__ import annotations

from a2e2_mm.evidence import Evidence
from a2e2_mm.notes import notes_on
from a2e2_mm.readings import take_readings
from a2e2_mm.result import Diagnosis
from a2e2_mm.tables import class_rows, geometry_summary, pair_rows
from a2e2_mm.verdicts.breakdown import share_out
from a2e2_mm.verdicts.rules import Rules
from a2e2_mm.verdicts.signs import read_signs
from a2e2_mm.verdicts.wording import verdict_for


def diagnose(evidence: Evidence) -> Diagnosis:
    readings = take_readings(evidence)
    rules = Rules(read_signs(readings), evidence.settings.min_confusion)
    findings = rules.findings()
    accounted, breakdown = share_out(findings, rules.signs.confusion[0].astype(int))
    verdicts = [verdict_for(*pair, rules, readings) for pair in zip(findings, accounted)]
    verdicts.sort(
        key=lambda v: (v.source == "inconclusive", -v.errors_at_stake, -v.errors, -v.value)
    )
    geometry = geometry_summary(readings)
    return Diagnosis(
        metrics=evidence.run.metrics,
        geometry=geometry,
        classes=class_rows(readings, rules.wide[0] & rules.wide_at_any_scale),
        pairs=pair_rows(readings),
        verdicts=verdicts,
        error_breakdown=breakdown if readings.outcomes else None,
        notes=list(notes_on(readings, geometry, bool(rules.trained))),
        readings=readings,
    )
