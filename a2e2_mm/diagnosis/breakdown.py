"""Share out the errors at the score threshold, each to one source."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from a2e2_mm.diagnosis.findings import Finding
from a2e2_mm.diagnosis.result import SOURCES
from a2e2_mm.measure.measurements import Measurements


def error_matrix(measurements: Measurements) -> np.ndarray:
    """(C + 1, C + 1) the confusion matrix less its hits, with each pair's second detections."""
    side = len(measurements.classes) + 1
    if measurements.outcomes is None:
        return np.zeros((side, side), int)
    confusion = measurements.outcomes.confusion
    return confusion.matrix * ~np.eye(side, dtype=bool) + np.pad(confusion.second_matrix, (0, 1))


def cells_at_stake(finding: Finding, side: int) -> np.ndarray:
    """(side, side) the cells of the error matrix that a finding is about."""
    cells, at = np.zeros((side, side), bool), list(finding.classes)
    if finding.kind == "pair":
        cells[at, at[::-1]] = True
    elif finding.kind == "missing labels":
        cells[-1, at] = True
    elif finding.kind == "detector":
        cells[:-1, :-1] = finding.facts["detector_works"].score < 0
        cells[:-1, -1] = True
    else:
        cells[at, :-1] = cells[:-1, at] = True
        cells[at, -1] = finding.split is None
        cells[at, at] = False
    return cells


def share_out(findings: Sequence[Finding], errors: np.ndarray) -> tuple[list[int], dict[str, int]]:
    """The errors that each finding accounts for, and the totals, which sum to all errors.

    A pair's verdict claims its errors first, then a class's, and then the whole detector's.
    """
    left = errors.copy()
    accounted, totals = [0] * len(findings), dict.fromkeys(SOURCES, 0)
    turn = [{"pair": 0, "detector": 2}.get(finding.kind, 1) for finding in findings]
    for index in np.argsort(turn, kind="stable"):
        finding = findings[index]
        if source := finding.verdict[0]:
            cells = cells_at_stake(finding, len(left))
            accounted[index] = int(left[cells].sum())
            totals[source] += accounted[index]
            left[cells] = 0
    rest = dict(unexplained=left[:-1, :-1], missed=left[:, -1], background=left[-1])
    return accounted, {**totals, **{name: int(cells.sum()) for name, cells in rest.items()}}
