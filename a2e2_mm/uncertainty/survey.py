"""The result of ``a2e2 predict``."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.uncertainty.calibration import ACTIONS, Uncertainty
from a2e2_mm.uncertainty.scorecard import Scorecard


@dataclass(frozen=True)
class SurveyedImage:
    path: str
    picture: str  # Under the work directory.
    gsd: float
    box: np.ndarray
    label: np.ndarray
    score: np.ndarray
    uncertainty: Uncertainty

    @property
    def action_counts(self) -> np.ndarray:
        return np.bincount(self.uncertainty.action, minlength=len(ACTIONS))


@dataclass(frozen=True)
class Survey:
    classes: tuple[str, ...]
    images: list[SurveyedImage]
    unreadable: list[str]
    cases: list[str] | None  # The diagnosis's collapsed and contested ones, if one was given.
    priorities: np.ndarray  # (images, cases)
    error_rate: float
    temperature: float
    scorecard: Scorecard

    @property
    def action_counts(self) -> dict[str, int]:
        counts = np.sum([image.action_counts for image in self.images], axis=0)
        return dict(zip(ACTIONS, counts.tolist()))

    @property
    def ranking(self) -> list[int]:
        """The images worth labelling first, or without cases, those with most to defer."""
        deferred = [image.action_counts[-1] for image in self.images]
        return np.lexsort((np.negative(deferred), -self.priorities.sum(axis=1))).tolist()
