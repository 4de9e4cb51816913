"""How many of a tool's first k suspects were planted, where k is the number planted."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from a2e2_mm.measure.label_audit import LabelIssue
from benchmarks.label_errors.plants import SLIPS, Plant
from benchmarks.label_errors.tools import Suspect, as_suspect, upright


def found_in_top(suspects: Sequence[Suspect], plants: Sequence[Plant], slip: str) -> int:
    """Three slips share one list, so a suspect that is another slip's plant is passed over."""
    kind, k = SLIPS[slip], sum(plant.slip == slip for plant in plants)
    unfound: dict[str, list[Plant]] = {}
    for plant in plants:
        if SLIPS[plant.slip] == kind:
            unfound.setdefault(plant.image, []).append(plant)
    top: list[bool] = []
    seen = set()
    for suspect in suspects:
        if len(top) == k:
            break
        if suspect.kind != kind or (suspect.line and (suspect.image, suspect.line) in seen):
            continue
        seen.add((suspect.image, suspect.line))
        plant = next((p for p in unfound.get(suspect.image, []) if points_at(suspect, p)), None)
        if plant:
            unfound[suspect.image].remove(plant)
        if not plant or plant.slip == slip:
            top.append(bool(plant))
    return sum(top)


def sure_and_planted(issues: Sequence[LabelIssue], plants: Sequence[Plant]) -> Iterator[str]:
    """For each kind, how many of the sure rows were planted. The sets have faults of their own."""
    for kind in dict.fromkeys(SLIPS.values()):
        sure = [issue for issue in issues if issue.sure and issue.kind == kind]
        yield f"{sum(is_planted(issue, plants) for issue in sure)} of {len(sure)}"


def is_planted(issue: LabelIssue, plants: Sequence[Plant]) -> bool:
    return any(
        (plant.image, plant.split, SLIPS[plant.slip]) == (issue.image, issue.split, issue.kind)
        and points_at(as_suspect(issue), plant)
        for plant in plants
    )


def points_at(suspect: Suspect, plant: Plant) -> bool:
    """By the line, or for a deleted box by an IoU of one half between the upright boxes."""
    if plant.line:
        return suspect.line == plant.line
    a, b = suspect.upright, upright(plant.true.corners)[0]
    common = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return bool(3 * common >= np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]))
