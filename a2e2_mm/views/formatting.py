"""Values as every view writes them."""

from __future__ import annotations

import math
from typing import Any, Iterator

from a2e2_mm.diagnosis.result import Diagnosis, Verdict

VERDICT_COLUMNS = ("case", "metric", "value", "source", "errors", "remedy")


def number(value: Any) -> str:
    """
    >>> [number(value) for value in (0.012345, 12.0, 2.5e-7, math.nan, (1.5, 2))]
    ['0.0123', '12', '2.5e-07', '–', '1.5, 2']
    """
    if isinstance(value, (tuple, list)):
        return ", ".join(map(number, value))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    return "–" if math.isnan(share) else f"{share:.0%}"


def source_label(verdict: Verdict) -> str:
    label = verdict.source + (f" ({verdict.suspected}?)" if verdict.suspected else "")
    label += f" toward {verdict.toward}" if verdict.toward and not verdict.suspected else ""
    return label + (", unstable" if verdict.unstable else "")


def verdict_rows(diagnosis: Diagnosis) -> Iterator[tuple[str, ...]]:
    """The paper's Table 1, with the errors at stake."""
    for verdict in diagnosis.verdicts:
        errors = str(verdict.errors_at_stake) if diagnosis.error_breakdown else "–"
        source = source_label(verdict)
        yield verdict.case, verdict.metric, number(verdict.value), source, errors, verdict.remedy


def nothing_found(diagnosis: Diagnosis) -> str:
    if diagnosis.error_breakdown is None:
        return "The labels show no risk that their sizes can establish."
    return "No class is collapsed and no pair is confused often enough to need a remedy."
