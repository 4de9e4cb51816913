"""Whether the order of a box's corners tells body from wing."""

from __future__ import annotations

import numpy as np

from a2e2_mm.settings import Axes

UPRIGHT_SHARE = 0.95
MIN_ELONGATED = 5
AGREEMENT = 0.8  # Of same-class pairs of boxes. Arbitrary order gives 0.5.
CLEARLY_ELONGATED = 0.12  # The log of a side ratio that label noise seldom reverses.
HULL_RATIO = 1.5  # Few wingspans exceed the body by this much, and most hulls and vehicles do.


def is_upright(corners: np.ndarray) -> bool:
    """Whether nearly all of these (n, 4, 2) boxes have a first edge along an image axis.

    Such boxes ignore the object's heading, so their sides are neither body nor wing.
    """
    edge = np.abs(corners[:, 1] - corners[:, 0])
    level = edge.min(axis=1) <= 1e-3 * edge.max(axis=1)
    return len(level) > 0 and bool(level.mean() >= UPRIGHT_SHARE)


def choose_axes(edges: np.ndarray, label: np.ndarray) -> tuple[Axes, str]:
    """The axes and the reason for them, from (n, 2) edge lengths in corner order and (n,) classes.

    Where k of a class's m elongated boxes have the longer edge first, two of them agree with
    probability (k(k-1) + (m-k)(m-k-1)) / (m(m-1)). The agreement is its mean, weighted by m.
    """
    elongation = np.log(edges[:, 0] / edges[:, 1])
    telling = np.abs(elongation) > CLEARLY_ELONGATED
    count = np.bincount(label[telling])
    longer = np.bincount(label[telling], elongation[telling] > 0)[count > 1]
    count = count[count > 1]
    if count.sum() < MIN_ELONGATED:
        return "long-short", "too few boxes are elongated enough to show a corner order"
    shorter = count - longer
    agreeing = (longer * (longer - 1) + shorter * (shorter - 1)) / (count - 1)
    agreement = agreeing.sum() / count.sum()
    measured = f"elongated boxes of one class agree on the longer edge {agreement:.0%} of the time"
    if agreement >= AGREEMENT:
        return "body-wing", f"corner order is consistent: {measured}"
    return "long-short", f"corner order looks arbitrary: {measured}, and chance is 50%"


def body_edge(edges: np.ndarray) -> tuple[int, str]:
    """Which of (n, 2) edges in a consistent order runs along the body, and a note if the second.

    The paper's sets start with the body, and DOTA starts with the front edge. It is the second
    where the median of second / first, over the elongated boxes, exceeds HULL_RATIO.
    """
    elongation = np.log(edges[:, 1] / edges[:, 0])
    if np.median(elongation[np.abs(elongation) > CLEARLY_ELONGATED]) <= np.log(HULL_RATIO):
        return 0, ""
    return 1, "; the second edge is much the longer, so it is taken as the body"
