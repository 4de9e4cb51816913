"""Whether a planted cause took hold, from a fresh draw and a training with more data.

Nothing here reads a2e2_mm's quantities or rules.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from a2e2_mm.demo.drawing import Airfield, draw_airfield
from benchmarks.detectors import cached, confusion_on, drawn_config, train
from benchmarks.known_causes.cases import Cause

TEST_OBJECTS = 120  # Of each class.
HOLDS, ABSENT = 0.12, 0.04  # Shares of objects confused.
HELD, BORDERLINE, NOT_HELD = "held", "borderline", "not held"


def outcomes(
    airfield: Airfield, causes: list[Cause], iterations: int, seed: int, folder: Path
) -> list[str]:
    """``HELD`` must be named, a remedy for ``NOT_HELD`` is false, and ``BORDERLINE`` is either."""

    def tested(name: str, trained_on: Airfield, length: int, draw: int) -> np.ndarray:
        def test() -> Any:
            fleets = [replace(f, train_count=0, val_count=TEST_OBJECTS) for f in airfield.fleets]
            draw_airfield(replace(airfield, fleets=tuple(fleets)), folder / "test", seed + 2000)
            config = drawn_config(trained_on, folder / name / "data", length, draw)
            return confusion_on(*train(config, folder / name), folder / "test").tolist()

        return np.array(cached(folder / f"{name}.json", test)) / TEST_OBJECTS

    before = tested("base", airfield, iterations, seed)
    rows = [[airfield.classes.index(name) for name in cause.classes] for cause in causes]
    unclear = {
        name
        for cause, at in zip(causes, rows)
        if cause.source == "contested" and _pair_rate(before, at) >= ABSENT
        for name in cause.classes
    }
    after = before
    if unclear:
        fleets = [
            replace(f, train_count=max(4 * f.train_count, 300)) if f.name in unclear else f
            for f in airfield.fleets
        ]
        after = tested("more", replace(airfield, fleets=tuple(fleets)), iterations, seed + 1000)
    return [_outcome(cause.source, at, before, after) for cause, at in zip(causes, rows)]


def _pair_rate(shares: np.ndarray, pair: list[int]) -> float:
    a, b = pair
    return float(shares[a, b] + shares[b, a]) / 2


def _outcome(source: str, at: list[int], before: np.ndarray, after: np.ndarray) -> str:
    # Starved classes are reducible by construction, and twins and doubles are not.
    if source == "collapsed":
        recall = before[at[0], at[0]]
        return _grade(recall <= 0.25, recall >= 0.8)
    if source == "heterogeneity":
        rate = before[at[0], :-1].sum() + before[:, at[0]].sum() - 2 * before[at[0], at[0]]
        return _grade(rate >= HOLDS, rate < ABSENT)
    rate = _pair_rate(before, at)
    if source == "affinity":
        return _grade(rate >= HOLDS, rate < ABSENT)
    left = _pair_rate(after, at) / max(rate, 1e-9)
    return _grade(rate >= HOLDS and left <= 2 / 3, rate < ABSENT or left > 0.9)


def _grade(held: bool, absent: bool) -> str:
    return HELD if held else NOT_HELD if absent else BORDERLINE
