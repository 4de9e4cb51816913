"""Share out the confusion matrix's errors, each to one source."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from a2e2_mm.diagnosis.rules import Finding

PRECEDENCE = ("collapsed", "affinity", "contested", "heterogeneity")
SHARES = (*PRECEDENCE, "unexplained", "missed", "background")


def cells_at_stake(finding: Finding, classes: int) -> np.ndarray:
    """The cells of the matrix that a finding is about."""
    cells = np.zeros((classes + 1, classes + 1), bool)
    if len(finding.classes) == 2:
        cells[finding.classes, finding.classes[::-1]] = True
    else:
        (label,) = finding.classes
        cells[label, :-1] = cells[:-1, label] = True
        cells[label, -1] = finding.source == "collapsed"
        cells[label, label] = False
    return cells


def share_out(findings: Sequence[Finding], matrix: np.ndarray) -> tuple[list[int], dict[str, int]]:
    """The errors that each finding accounts for, and the totals, which sum to all errors."""
    left = matrix * ~np.eye(len(matrix), dtype=bool)
    accounted, totals = [0] * len(findings), dict.fromkeys(SHARES, 0)
    for source in PRECEDENCE:
        for index, finding in enumerate(findings):
            if finding.source == source and finding.obstacle is None:
                cells = cells_at_stake(finding, len(matrix) - 1)
                accounted[index] = int(left[cells].sum())
                totals[source] += accounted[index]
                left[cells] = 0
    rest = dict(unexplained=left[:-1, :-1], missed=left[:, -1], background=left[-1])
    return accounted, {**totals, **{name: int(cells.sum()) for name, cells in rest.items()}}
