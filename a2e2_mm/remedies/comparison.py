"""Did a remedy do what its verdict predicted? The paper's Tables 2 and 3, with intervals."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import groupby, permutations
from typing import Any, NamedTuple, Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components

from a2e2_mm.diagnosis.forecast import Forecast
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.labels.names import class_index
from a2e2_mm.measure.resampling import MIN_BLOCKS
from a2e2_mm.remedies.forecast_check import MORE_DATA, ForecastCheck, check_forecast
from a2e2_mm.remedies.paired import Quantities, Resampled, evaluated_objects, paired_quantities
from a2e2_mm.remedies.predictions import MOVES, Prediction

Z_95 = 1.96
ABSORBED_SHARE = 0.1
TRADED_SHARE = 0.05
# A starved class's AP and retention swing with the seed, so they can veto but not confirm.
ONLY_VETO = {("collapsed", "ap"), ("collapsed", "retention")}


class Scale(NamedTuple):
    least_effect: float  # A smaller change is not worth a training.
    offset: float | None = None  # With one, changes are in log(value + offset).

    def change(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        offset = self.offset
        return new - old if offset is None else np.log((new + offset) / (old + offset))


SCALES = {
    "recall": Scale(0.25),
    "ap": Scale(0.05),
    "retention": Scale(0.15),
    "bias_variance": Scale(0.2, 0.0),
    "mi": Scale(0.25, 0.002),
    "confusion": Scale(0.25, 0.02),
    "bc": Scale(0.05),
}


@dataclass(frozen=True)
class Observation:
    source: str
    classes: tuple[str, ...]
    quantity: str
    predicted: str
    before: float
    after: float
    relative: bool  # The next three are then log ratios, and otherwise differences.
    untreated_change: float
    effect: float  # The change, less that of the untreated.
    interval: tuple[float, float]
    outcome: str  # "confirmed", "refuted", "inconclusive" or "shown"
    remark: str | None


@dataclass(frozen=True)
class Case:
    source: str
    classes: tuple[str, ...]
    outcome: str  # Of the predictions that it would move, taken together.
    absorbed: str | None  # The class of a pair that is now taken more often for the other.


@dataclass(frozen=True)
class Comparison:
    metrics: dict[str, dict[str, Any]]
    cases: list[Case]
    observations: list[Observation]
    notes: list[str]
    forecast: list[ForecastCheck]


def compare(
    before: Evidence,
    after: Evidence,
    predictions: Sequence[Prediction],
    forecast: Forecast | None = None,
) -> Comparison:
    old, new = paired_quantities(before, after)
    judge = _Judge(old, new, before.annotations.classes, predictions)
    observations, cases = [], []
    for (source, classes), group in groupby(predictions, lambda p: (p.source, p.classes)):
        seen = [judge.observe(prediction) for prediction in group]
        if moves := [row for row in seen if row.predicted in MOVES]:
            outcome = _together(moves)
            cases.append(Case(source, classes, outcome, judge.absorbed(classes)))
            seen = seen if outcome == "confirmed" else list(map(_unsupported, seen))
        observations += seen
    notes = []
    if judge.all_treated:
        notes.append("Every class was treated, so each change is judged against zero.")
    elif before.run.iterations != after.run.iterations:
        notes.append(
            f"BEFORE trained for {before.run.iterations} iterations and AFTER for "
            f"{after.run.iterations}. Longer training can help a weak class more than the "
            "untreated ones: `a2e2 remedy --equal-length` rules that out."
        )
    if evaluated_objects(before) != evaluated_objects(after):
        notes.append(
            "The evaluated labels differ, so the table scores both runs on those of AFTER. Each "
            "run's own metric is on its own labels."
        )
    metrics = {"before": before.run.metrics, "after": after.run.metrics}
    checks = check_forecast(forecast, old, new, before.annotations.classes) if forecast else []
    return Comparison(metrics, cases, observations, notes, checks)


def _together(moves: list[Observation]) -> str:
    # A detector with no posterior has no MI, and is judged without it.
    measured = [row for row in moves if not math.isnan(row.before + row.after)]
    deciding = {row.outcome for row in measured if (row.source, row.quantity) not in ONLY_VETO}
    every = {row.outcome for row in measured}
    if deciding == {"confirmed"} and "refuted" not in every:
        return "confirmed"
    return "refuted" if "refuted" in deciding and "confirmed" not in every else "inconclusive"


def _unsupported(row: Observation) -> Observation:
    if row.predicted not in MOVES or row.outcome != "confirmed":
        return row
    return replace(row, outcome="inconclusive", remark="it moved, but alone a new seed can do that")


class _Judge:
    def __init__(
        self,
        before: Quantities,
        after: Quantities,
        classes: tuple[str, ...],
        predictions: Sequence[Prediction],
    ) -> None:
        self.before, self.after, self.classes = before, after, classes
        self.untreated = np.ones(len(classes), bool)
        for prediction in predictions:
            if prediction.source != "affinity":
                self.untreated[list(self._labels(prediction.classes))] = False
        # A longer schedule, or more data of every class, leaves no class as a control.
        old, new = (run["train_count"].estimate[self.untreated].sum() for run in (before, after))
        longer = any(prediction.source == "undertrained" for prediction in predictions)
        self.all_treated = longer or new > MORE_DATA * old

    def _labels(self, names: Sequence[str]) -> tuple[int, ...]:
        return tuple(class_index(name, self.classes, lambda _: "The predictions") for name in names)

    def observe(self, prediction: Prediction) -> Observation:
        """Difference in differences: Δ of the case minus Δ of the untreated, ± 1.96 s.d."""
        _, names, quantity, expected = prediction
        at, scale = self._labels(names), SCALES[quantity]
        old, new = self.before[quantity], self.after[quantity]
        change = Resampled(*map(scale.change, old, new))
        own, trend, scatter = change.estimate[at], Resampled(np.zeros(()), np.zeros(1)), 0.0
        if quantity != "bc":  # No training moves it.
            # In logs, the many pairs near zero would be all noise.
            size = old.estimate + new.estimate + (scale.offset or 0)
            trend, scatter = self._untreated(change, size ** (scale.offset is not None), at)
        if self.all_treated:  # The others then show only how far a new seed moves a class.
            trend, scatter = Resampled(np.zeros(()), np.zeros(1)), float(np.nan_to_num(scatter))
        effect, draws = float(own - trend.estimate), change.draws.T[at[::-1]] - trend.draws
        # A new seed moves a class in ways that no resampling shows, but the untreated do.
        margin = Z_95 * math.hypot(draws.std(), scatter)
        outcome, remark = _outcome(expected, effect, margin, scale.least_effect), None
        if np.isnan(own):
            remark = "it is undefined in one of the runs"
        elif np.isnan(trend.estimate):
            remark = "there is nothing untreated to judge it against"
        elif self.before["scenes"].estimate[list(at)].min() < MIN_BLOCKS and expected != "shown":
            outcome, remark = "inconclusive", "it rests on fewer than three scenes"
        elif expected == "down" and (loser := self.absorbed(names)):
            outcome = "refuted" if outcome == "confirmed" else outcome
            remark = f"{loser} is now taken more often for the other class"
        return Observation(
            *prediction,
            before=float(old.estimate[at]),
            after=float(new.estimate[at]),
            relative=scale.offset is not None,
            untreated_change=float(trend.estimate),
            effect=effect,
            interval=(effect - margin, effect + margin),
            outcome=outcome,
            remark=remark,
        )

    def _untreated(
        self, change: Resampled, weights: np.ndarray, at: tuple[int, ...]
    ) -> tuple[Resampled, float]:
        """Σ w Δ over the untreated classes or pairs, and their weighted deviation from it."""
        controls: np.ndarray = self.untreated.copy()
        if len(at) == 2:
            controls = np.triu(controls & controls[:, None], 1)
        controls[at] = controls[at[::-1]] = False
        controls &= np.isfinite(change.estimate) & np.isfinite(change.draws).all(axis=0)
        if not controls.any():
            return Resampled(np.array(np.nan), np.full(1, np.nan)), math.nan
        changes, weights = [x[..., controls] for x in change], weights[controls]
        if len(at) == 1:
            # Classes that are confused trade objects from seed to seed, so they count as one.
            trading = self.before["confusion"].estimate[np.ix_(controls, controls)] >= TRADED_SHARE
            group = connected_components(trading, directed=False)[1]
            changes = [x @ ((group == group[:, None]) / np.bincount(group)[group]) for x in changes]
        trend = Resampled(*(np.average(x, axis=-1, weights=weights) for x in changes))
        return trend, math.sqrt(np.average((changes[0] - trend.estimate) ** 2, weights=weights))

    def absorbed(self, names: Sequence[str]) -> str | None:
        """The class of a pair that now loses clearly more of its objects to the other."""
        old, new = self.before["taken"], self.after["taken"]
        for a, b in permutations(self._labels(names), 2):
            noise = Z_95 * (new.draws[:, a, b] - old.draws[:, a, b]).std()
            rise = new.estimate[a, b] - old.estimate[a, b]
            if new.estimate[a, b] > new.estimate[b, a] and rise >= max(ABSORBED_SHARE, noise):
                return self.classes[a]
        return None


def _outcome(expected: str, effect: float, margin: float, least: float) -> str:
    if expected == "shown":
        return "shown"
    if expected == "same":
        holds, fails = abs(effect) + margin < least, abs(effect) > max(least, margin)
    else:
        gain = effect if expected == "up" else -effect
        holds, fails = gain > max(least, margin), gain + margin < least
    return "confirmed" if holds else "refuted" if fails else "inconclusive"
