"""From a diagnosis to a forecast."""

from __future__ import annotations

import math

import numpy as np

from a2e2_mm.diagnosis.forecast import Forecast, Gain, Outlook, Share
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.measure.error_kinds import BACKGROUND, CLASS, Errors
from a2e2_mm.measure.learning_curve import LearningCurves, growth

TIMES = (1.5, 2.0, 3.0, 4.0)
MAX_PAIRS = 50


def learning_curves(diagnosis: Diagnosis) -> LearningCurves:
    """A class's ceiling is its AP with every error fixed that more data can fix."""
    outcomes = diagnosis.measurements.outcomes
    assert outcomes is not None
    ceiling = outcomes.ap + outcomes.prices.ap_gain(~_beyond_data(diagnosis))
    evaluated = np.array([row.evaluated_count for row in diagnosis.classes])
    return LearningCurves.of(outcomes.ap, ceiling, evaluated)


def _beyond_data(diagnosis: Diagnosis) -> np.ndarray:
    """(E,) the errors under verdicts that blame the labels, or say that two classes are alike."""
    assert diagnosis.measurements.outcomes is not None
    errors, names = diagnosis.measurements.outcomes.prices.errors, diagnosis.measurements.classes
    beyond = np.zeros(len(errors.kind), bool)
    for verdict in diagnosis.prescribed:
        at = [names.index(name) for name in verdict.classes]
        if verdict.source == "unlabelled":
            beyond |= (errors.kind == BACKGROUND) & np.isin(errors.predicted_class, at)
        elif verdict.source in ("affinity", "mislabelled"):
            beyond |= _between(errors, *at)
    return beyond


def forecast(diagnosis: Diagnosis, objects: int | None = None) -> Forecast:
    """``objects`` is a budget of new labels to share out."""
    curves, rows = learning_curves(diagnosis), diagnosis.classes
    names, counts = diagnosis.measurements.classes, diagnosis.measurements.train_count
    scored = [label for label, row in enumerate(rows) if row.evaluated_count]

    def outlook(at: list[int]) -> Outlook:
        ap, gains = float(np.mean([rows[label].ap for label in at])), []
        for times in TIMES:
            gain, margin = curves.mean_gain(times, at)
            bounds = max(gain - margin, -ap), min(gain + margin, 1 - ap)
            gains.append(Gain(times, gain, gain * len(at) / len(scored), bounds))
        own = tuple(names[label] for label in at)
        return Outlook(own, int(counts[at].sum()), ap, gains)

    added = curves.spend(objects, counts) if objects else np.zeros_like(counts)
    gained = curves.gain(growth(counts, added)) / len(scored)
    budget = [Share(names[c], int(added[c]), float(gained[c])) for c in np.flatnonzero(added)]
    return Forecast(
        mean_ap=diagnosis.mean_ap,
        total=outlook(scored),
        classes=sorted((outlook([c]) for c in scored), key=lambda own: -own.gains[-1].map_gain),
        pairs=_pairs(diagnosis, curves),
        budget=sorted(budget, key=lambda share: -share.map_gain),
    )


def _pairs(diagnosis: Diagnosis, curves: LearningCurves) -> list[Outlook]:
    """A pair regains the same share of its price as its two classes do of their room."""
    measurements, beyond = diagnosis.measurements, _beyond_data(diagnosis)
    assert measurements.outcomes is not None
    prices, outlooks = measurements.outcomes.prices, []
    confused = sorted((pair for pair in diagnosis.pairs if pair.errors), key=lambda p: -p.errors)
    for pair in confused[:MAX_PAIRS]:
        at = [measurements.classes.index(name) for name in (pair.a, pair.b)]
        price = prices.of_errors(_between(prices.errors, *at) & ~beyond)
        room = float(curves.room[at].mean())
        gains = []
        for times in TIMES:
            gain, margin = (price * x / max(room, 1e-9) for x in curves.mean_gain(times, at))
            gains.append(Gain(times, gain, gain, (gain - margin, min(gain + margin, price))))
        objects = int(measurements.train_count[at].sum())
        outlooks.append(Outlook((pair.a, pair.b), objects, math.nan, gains))
    return sorted(outlooks, key=lambda own: -own.gains[-1].map_gain)


def _between(errors: Errors, a: int, b: int) -> np.ndarray:
    return (errors.kind == CLASS) & errors.involving(a) & errors.involving(b)
