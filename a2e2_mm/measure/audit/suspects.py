"""What each search returns, and the mixture that turns a density ratio into a probability."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

LISTED = 0.02  # A label that is less likely than this to be wrong is not worth a look.
EM_STEPS = 20
TAIL = 4  # The degrees of freedom of Student's t.


class Suspects(NamedTuple):
    """S labels that may be wrong, all of one kind."""

    image: np.ndarray  # (S,) in the annotations
    row: np.ndarray  # (S,) in the annotations, or -1 for a missing label
    suggested: np.ndarray  # (S,) a class
    corners: np.ndarray  # (S, 4, 2)
    score: np.ndarray  # (S,) the estimated probability that the label is wrong
    sure: np.ndarray  # (S,)

    def where(self, keep: np.ndarray) -> Suspects:
        return Suspects(*(column[keep] for column in self))

    def listed(self) -> Suspects:
        return self.where(self.score >= LISTED)


def t_density(value: np.ndarray, centre: np.ndarray, scale: np.ndarray | float) -> np.ndarray:
    """Student's t. Its heavy tails keep an odd object with a right label from looking impossible.

    >>> float(t_density(0, 0, 1))
    0.375
    """
    return 0.375 * (1 + ((value - centre) / scale) ** 2 / TAIL) ** (-(TAIL + 1) / 2) / scale


def chance_wrong(ratio: np.ndarray, group: np.ndarray, size: np.ndarray) -> np.ndarray:
    """(K,) πr / (πr + 1 − π), where π is the share of wrong labels in each one's group.

    This is the two-group model of Efron et al. (JASA 2001), with π fitted by EM. Each group is
    given one wrong label's worth of the share over all groups, so a lone slip can still be found.

    Args:
        ratio: (K,) r, the density of what was seen if the label is wrong, over that if it is right.
        group: (K,) each label's group.
        size: (G,) how many labels could have fallen into each group.
    """
    share = np.full(len(size), 0.05)
    for _ in range(EM_STEPS):
        odds = ratio * (share / (1 - share))[group]
        chance = odds / (1 + odds)
        wrong = np.bincount(group, chance, len(size))
        overall = (wrong.sum() + 1) / (size.sum() + 2)
        share = np.minimum((wrong + 1) / (size + 1 / overall), 0.5)
    return chance
