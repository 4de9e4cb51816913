"""What really happened to each case's errors with more data, and with a longer schedule.

Nothing here reads a2e2_mm's facts or rules. It counts in the confusion matrices of the trainings.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations
from typing import FrozenSet, NamedTuple, Sequence

import numpy as np

from benchmarks.verdicts.experiments import Experiment

Case = FrozenSet[str]  # One class, a pair, or all classes.
MIN_ERRORS = 5
RECOVERED = 0.8  # The balanced accuracy at which a split has found the classes that were merged.
REMEDIES = {
    "collapsed": "add data",
    "contested": "add data",
    "affinity": "stop",
    "undertrained": "train longer",
    "heterogeneity": "re-label",
    "mislabelled": "review labels",
}


class Answer(NamedTuple):
    remedy: str
    case: Case
    split: tuple[Sequence[int], Sequence[int]] | None = None  # Annotation rows, for a re-label.


@dataclass(frozen=True)
class Outcomes:
    """Each matrix is (C + 1, C + 1), with true classes as rows and background last."""

    experiment: Experiment
    classes: tuple[str, ...]
    matrix: np.ndarray  # Of the training that is diagnosed.
    seeds: list[np.ndarray]  # Of that training under every seed.
    more_data: list[np.ndarray]
    longer: list[np.ndarray]
    true_names: np.ndarray  # Of each annotation row, before the plants.

    def planted(self) -> dict[Case, str]:
        """Each plant's case and the remedy that it calls for."""
        plants, experiment = {}, self.experiment
        if experiment.twins:
            plants[frozenset((experiment.twins, f"{experiment.twins}-b"))] = "stop"
        if experiment.starved:
            plants[frozenset([experiment.starved])] = "add data"
        if experiment.merged:
            plants[frozenset(["+".join(experiment.merged)])] = "re-label"
        if experiment.slipped:
            plants[frozenset(experiment.slipped)] = "review labels"
        return plants

    def cases(self) -> list[Case]:
        """Every plant, every pair with five errors, and every class that loses most objects."""
        matrix, names = self.matrix, self.classes
        between = matrix + matrix.T
        pairs = [
            (a, b) for a, b in combinations(range(len(names)), 2) if between[a, b] >= MIN_ERRORS
        ]
        objects = matrix.sum(axis=1)[:-1]
        lost = objects - matrix.diagonal()[:-1]
        weak = np.argwhere((lost >= MIN_ERRORS) & (lost > objects / 2))
        natural = [frozenset(names[label] for label in at) for at in (*pairs, *weak)]
        return list(dict.fromkeys([*self.planted(), *natural]))

    def bears_out(self, answer: Answer) -> bool:
        planted = self.planted().get(answer.case)
        if "review labels" in (planted, answer.remedy):
            return planted == answer.remedy
        if answer.remedy == "re-label":
            return planted == "re-label" and self._recovers(answer)
        if answer.remedy == "train longer":
            return self._falls(answer.case, self.longer)
        return self._falls(answer.case, self.more_data) == (answer.remedy == "add data")

    def _falls(self, case: Case, treated: list[np.ndarray]) -> bool:
        """By more than the range between the seeds."""
        before, after = (
            [self._error_rate(case, m) for m in runs] for runs in (self.seeds, treated)
        )
        return bool(np.mean(before) - np.mean(after) > np.ptp(before))

    def _error_rate(self, case: Case, matrix: np.ndarray) -> float:
        """A class's share of lost objects, or a pair's errors among the objects that are found.

        A better detector finds more objects, so a pair's count of errors alone would mislead.
        """
        at = [self.classes.index(name) for name in case]
        if len(at) != 2:
            return 1 - matrix[at, at].sum() / max(matrix[at].sum(), 1)
        return matrix[at, at[::-1]].sum() / max(matrix[at, :-1].sum(), 1)

    def _recovers(self, answer: Answer) -> bool:
        if answer.split is None:
            return False
        names = [self.true_names[list(rows)] for rows in answer.split]
        counts = np.array([[(part == n).sum() for part in names] for n in self.experiment.merged])
        accuracy = np.diagonal(counts / counts.sum(axis=1, keepdims=True)).mean()
        return bool(max(accuracy, 1 - accuracy) >= RECOVERED)
