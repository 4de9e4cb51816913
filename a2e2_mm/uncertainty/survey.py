"""The result of ``a2e2 predict``."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from a2e2_mm.evidence.records import Boxes
from a2e2_mm.measure.overlap import overlaps
from a2e2_mm.uncertainty.needs import Needs
from a2e2_mm.uncertainty.picking import Candidate, Pick
from a2e2_mm.uncertainty.records import ACTIONS, Assessed, rows_of
from a2e2_mm.uncertainty.scorecard import Scorecard
from a2e2_mm.uncertainty.tiles import Tiling, centred_in

SAME_BOX = 0.7  # The IoU from which two detections are taken for one object under two names.


@dataclass(frozen=True)
class SurveyedImage:
    path: str
    picture: str  # Under the work directory.
    gsd: float
    size: tuple[int, int]
    found: Assessed  # Down to the detector's own least score.
    score_threshold: float
    signature: np.ndarray
    labelled: np.ndarray  # (K, 4) windows of it that must not be labelled for training (again)

    def is_new(self, window: tuple[int, ...] | None = None) -> bool:
        centre = np.reshape(window or (0, 0, *self.size), (2, 2)).mean(axis=0)
        return not ((self.labelled[:, :2] <= centre) & (centre < self.labelled[:, 2:])).all(1).any()

    @property
    def shown(self) -> Assessed:
        return rows_of(self.found, self.found.score >= self.score_threshold)

    @property
    def action_counts(self) -> np.ndarray:
        shown = self.found.score >= self.score_threshold
        return np.bincount(self.found.action[shown], minlength=len(ACTIONS))

    def candidates(self, number: int, tiling: Tiling, objects_per_score: float) -> list[Candidate]:
        """Itself, or a scene's tiles side by side."""
        if not tiling.cuts(self.size):
            return [
                replace(
                    Candidate.of(number, None, self.found, objects_per_score), view=self.signature
                )
            ]
        parts = []
        for row in tiling.windows(self.size, overlapping=False):
            band = rows_of(self.found, centred_in(self.found.box, np.r_[row[0, :2], row[-1, 2:]]))
            for window in row:
                found = rows_of(band, centred_in(band.box, window))
                parts.append(Candidate.of(number, tuple(window.tolist()), found, objects_per_score))
        return parts

    def pre_labels(self, window: tuple[int, ...] | None) -> Assessed:
        """The shown detections in ``window``, with only the best name for each object."""
        found = self.shown
        found = rows_of(found, centred_in(found.box, np.array(window))) if window else found
        found = rows_of(found, np.argsort(-found.score, kind="stable"))
        boxes = Boxes(np.zeros(len(found.box), int), found.label, found.box)
        pairs = overlaps(boxes, boxes, SAME_BOX)
        beaten = pairs.detection[pairs.detection > pairs.truth]
        return rows_of(found, np.setdiff1d(np.arange(len(found.box)), beaten))


@dataclass(frozen=True)
class Survey:
    classes: tuple[str, ...]
    images: list[SurveyedImage]
    unreadable: dict[str, str]  # Each file, with its fault.
    needs: Needs | None  # None without a diagnosis.
    worth: np.ndarray  # (images, C) the gain for each object to label, in an image's best tile
    budget: int | None
    picks: list[Pick]
    error_rate: float
    temperature: float
    scorecard: Scorecard
    copies_left_out: int  # Validation images that calibration did not use.
    export: str | None = None  # How to open the exported picks.

    @property
    def action_counts(self) -> dict[str, int]:
        counts = np.sum([image.action_counts for image in self.images], axis=0)
        return dict(zip(ACTIONS, counts.tolist()))

    @property
    def priorities(self) -> np.ndarray:
        """(images,) each one's worth, where the best has 1."""
        worth = self.worth.sum(axis=1)
        return worth / (worth.max() or 1)

    @cached_property
    def ranking(self) -> list[int]:
        """The picked images, then the others by priority, then by how much they defer."""
        deferred = [image.action_counts[-1] for image in self.images]
        rest = np.lexsort((np.negative(deferred), -self.priorities)).tolist()
        return list(dict.fromkeys([*(pick.image for pick in self.picks), *rest]))
