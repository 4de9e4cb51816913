"""What new labels of each class are expected to gain, by a diagnosis and its forecast."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.diagnosis.forecast import Forecast
from a2e2_mm.diagnosis.result import Diagnosis

UNTEACHABLE = ("affinity", "mislabelled")
EXPONENT = 0.5
EXPONENTS = 0.2, 2.0  # The range in which a forecast's own is believed.
UNEXPLAINED_SHARE = 0.5  # How much data wins back of the lost AP that no verdict ties to it.


@dataclass(frozen=True)
class Needs:
    """A learning curve for each of C classes."""

    classes: tuple[str, ...]
    counts: np.ndarray  # (C,) training objects
    stake: np.ndarray  # (C,) the mAP that endless data would gain
    exponent: np.ndarray  # (C,)
    cases: list[str]  # The class's reducible verdict, or else its name.
    grounds: list[str]  # Why it needs data, as the end of a sentence.
    left_out: list[str]  # Pairs that data cannot teach.
    from_forecast: bool

    @classmethod
    def of(cls, diagnosis: Diagnosis, forecast: Forecast | None) -> Needs:
        rows = diagnosis.classes
        classes = tuple(row.name for row in rows)
        lost = 1 - np.array([row.ap for row in rows])
        # A class with no validation object has no AP, and is taken to be like the others.
        lost[np.isnan(lost)] = np.nanmean(lost) if np.isfinite(lost).any() else 1
        lost, priced = lost / len(rows), np.zeros(len(rows))
        cases = list(classes)
        grounds = [f"its AP is {r.ap:.2f}" if r.ap >= 0 else "its AP is unknown" for r in rows]
        for verdict in diagnosis.reducible[::-1]:
            for label in map(classes.index, verdict.classes):
                priced[label] += verdict.map_gain / len(verdict.classes)
                cases[label] = verdict.case
                grounds[label] = f"the verdict on {verdict.case} is {verdict.source}"
        np.clip(priced, 0, lost, out=priced)
        stake, exponent = priced + UNEXPLAINED_SHARE * (lost - priced), np.full(len(rows), EXPONENT)
        for outlook in forecast.classes if forecast else ():
            at = {gain.times: gain.ap_gain for gain in outlook.gains}
            if outlook.classes[0] in classes and at.get(4) is not None:
                label = classes.index(outlook.classes[0])
                stake[label], exponent[label] = _curve_through(at[2], at[4])
                stake[label] /= len(rows)
                grounds[label] = f"twice as many are forecast to add {at[2]:.2f} AP"
        hopeless = [verdict for verdict in diagnosis.verdicts if verdict.source in UNTEACHABLE]
        helped = {name for verdict in diagnosis.reducible for name in verdict.classes}
        for name in {name for verdict in hopeless for name in verdict.classes} - helped:
            stake[classes.index(name)] = 0
        counts, left_out = np.array([r.train_count for r in rows]), [v.case for v in hopeless]
        return cls(classes, counts, stake, exponent, cases, grounds, left_out, bool(forecast))

    def gain(self, added: np.ndarray) -> np.ndarray:
        """(..., C) stake × (1 − (1 + added / count)^−exponent), the usual power law."""
        return self.stake * (1 - (1 + added / np.maximum(self.counts, 1)) ** -self.exponent)

    def reason(self, label: int, expected: float) -> str:
        holds = f"holds about {expected:.0f}" if expected >= 0.5 else "may hold a"
        return (
            f"It {holds} {self.classes[label]}. Training has {self.counts[label]}, "
            f"and {self.grounds[label]}."
        )


def _curve_through(doubled: float, quadrupled: float) -> tuple[float, float]:
    """The stake and exponent a of a curve with these gains, whose ratio is 1 + 2^−a.

    >>> _curve_through(0.25, 0.375)
    (0.5, 1.0)
    """
    if not quadrupled > 0:
        return 0, EXPONENT
    halving = quadrupled / doubled - 1 if doubled > 0 else 1
    halving = min(max(halving, 2 ** -EXPONENTS[1]), 2 ** -EXPONENTS[0])
    return quadrupled / (1 - halving**2), float(-np.log2(halving))
