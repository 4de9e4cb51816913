"""How a class's AP grows with its training objects. Shapes: C classes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# Chosen on one real set and seed: see docs/forecast.md.
GAP_EXPONENT, DEFICIT_EXPONENT = 0.5, 0.3
# Standard errors of a gain, as shares of it: one for each class alone, and one that all share.
OWN_ERROR, SHARED_ERROR = 0.55, 0.25
Z_90 = 1.645


@dataclass(frozen=True)
class LearningCurves:
    """What stands between each class's AP and its ceiling, in two parts that shrink as power laws.

    With k times the objects, AP gains gap · (1 − k^−α) + deficit · (1 − k^−β). The gap is what the
    detector does better on its training images, and the deficit is what it fails at there too. One
    power law through total errors cannot see a ceiling (Mahmood et al., CVPR 2022).
    """

    gap: np.ndarray  # (C,)
    deficit: np.ndarray  # (C,)
    noise: np.ndarray  # (C,) the standard error of the class's AP

    @classmethod
    def of(
        cls, ap: np.ndarray, train_ap: np.ndarray, ceiling: np.ndarray, evaluated: np.ndarray
    ) -> LearningCurves:
        """All are (C,). ``evaluated`` counts objects, and a class with none gains nothing."""
        room = np.nan_to_num(np.maximum(ceiling - ap, 0))
        gap = np.clip(np.nan_to_num(train_ap - ap), 0, room)
        noise = np.sqrt(np.nan_to_num(ap * (1 - ap)) / np.maximum(evaluated, 1))
        return cls(gap, room - gap, noise)

    def gain(self, times: np.ndarray | float) -> np.ndarray:
        """(C,) in AP, with ``times`` as many training objects of each class.

        >>> LearningCurves(np.array([0.2]), np.zeros(1), np.zeros(1)).gain(1.0).tolist()
        [0.0]
        """
        return self.gap * (1 - times**-GAP_EXPONENT) + self.deficit * (1 - times**-DEFICIT_EXPONENT)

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
