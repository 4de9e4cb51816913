"""What each search returns."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

LISTED = 0.02  # A label that is less likely than this to be wrong is not worth a look.
SURE = 0.9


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
