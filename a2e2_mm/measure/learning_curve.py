"""How a class's AP grows with its training objects. Shapes: C classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# Fitted on trainings on three real sets: see docs/forecast.md.
EXPONENT, HEAD_START = 0.4, 0.08
# Standard errors of a gain, as shares of it: one for each class alone, and one that all share.
OWN_ERROR, SHARED_ERROR = 0.6, 1 / 3
Z_90 = 1.645


@dataclass(frozen=True)
class LearningCurves:
    """With k times the objects, a class's odds (AP + ε) / room grow by k^α.

    The room lies between the AP and its ceiling. So the curve is an S in log k: a class that is
    hardly learned gains slowly, and near the ceiling the room shrinks as the usual power law. The
    head start ε lets an AP of 0 rise. One power law through total errors has neither end, and
    misses by far (Mahmood et al., CVPR 2022).
    """

    ap: np.ndarray  # (C,)
    room: np.ndarray  # (C,)
    noise: np.ndarray  # (C,) the standard error of the class's AP

    @classmethod
    def of(cls, ap: np.ndarray, ceiling: np.ndarray, evaluated: np.ndarray) -> LearningCurves:
        """All are (C,). ``evaluated`` counts objects, and a class with none gains nothing."""
        room, ap = np.nan_to_num(np.maximum(ceiling - ap, 0)), np.nan_to_num(ap)
        return cls(ap, room, np.sqrt(ap * (1 - ap) / np.maximum(evaluated, 1)))

    def gain(self, times: np.ndarray | float) -> np.ndarray:
        """(C,) in AP, with ``times`` as many training objects of each class.

        Here the odds go from 1 to 2, so the room goes from a half to a third of 0.6:

        >>> curves = LearningCurves(np.array([0.22]), np.array([0.3]), np.zeros(1))
        >>> curves.gain(2 ** (1 / EXPONENT)).round(3).tolist()
        [0.1]
        """
        learned, factor = self.ap + HEAD_START, times**EXPONENT
        return self.room * learned * (factor - 1) / (self.room + learned * factor)

    def mean_gain(self, times: np.ndarray | float, labels: list[int]) -> tuple[float, float]:
        """The gain in the mean AP of these classes, and half the width of its 90% interval."""
        gain = self.gain(times)[labels]
        own = np.linalg.norm(np.hypot(OWN_ERROR * gain, self.noise[labels])) / len(labels)
        return float(gain.mean()), Z_90 * float(np.hypot(own, SHARED_ERROR * gain.mean()))

    def spend(self, budget: int, train_count: np.ndarray) -> np.ndarray:
        """(C,) new objects for the most gain. Gains diminish, so the greedy choice is the best."""
        added, step = np.zeros(len(train_count), int), -(-budget // 1000)
        for spent in range(0, budget, step):
            now, more = (self.gain(growth(train_count, added + extra)) for extra in (0, step))
            added[(more - now).argmax()] += min(step, budget - spent)
        return added


def growth(train_count: np.ndarray, added: np.ndarray) -> np.ndarray:
    """(C,) how many times as many objects each class has. A class with none counts as one."""
    return 1 + added / np.maximum(train_count, 1)
