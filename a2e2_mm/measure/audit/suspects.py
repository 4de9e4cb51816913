"""What each search returns, and what they all ask of a suggested box."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.measure.average_precision import split_by_class

LISTED = 0.02  # A label that is less likely than this to be wrong is not worth a look.
SURE = 0.9
AREA_MARGIN = 2  # A factor, beyond the areas that hold 96% of a class's labels.


class Suspects(NamedTuple):
    """S labels that may be wrong, all of one kind."""

    image: np.ndarray  # (S,) in the annotations
    row: np.ndarray  # (S,) in the annotations, or -1 for a missing label
    suggested: np.ndarray  # (S,) a class
    corners: np.ndarray  # (S, 4, 2)
    score: np.ndarray  # (S,) the estimated probability that the label is wrong
    sure: np.ndarray  # (S,) whether a verdict may rest on it

    def where(self, keep: np.ndarray) -> Suspects:
        return Suspects(*(column[keep] for column in self))


def of_usual_size(corners: np.ndarray, label: np.ndarray, annotations: Annotations) -> np.ndarray:
    """(S,) whether each of the (S, 4, 2) boxes has an area that its class in ``label`` can have."""
    labelled = log_area(annotations.corners)
    bounds = [
        np.quantile(known, (0.02, 0.98)) if len(known) else (-np.inf, np.inf)
        for own in split_by_class(annotations.label, len(annotations.classes))
        for known in [labelled[own][np.isfinite(labelled[own])]]
    ]
    (low, high), area = np.array(bounds)[label].T, log_area(corners)
    return np.abs(area - area.clip(low, high)) <= np.log(AREA_MARGIN)


def log_area(corners: np.ndarray) -> np.ndarray:
    """(N,) from (N, 4, 2) corners. It is NaN for a box with no area."""
    (x1, y1), (x2, y2) = (corners[:, 2:] - corners[:, :2]).transpose(1, 2, 0)
    area = np.abs(x1 * y2 - x2 * y1) / 2
    return np.log(np.where(area > 0, area, np.nan))
