"""Whether the order of a box's corners tells body from wing."""

from __future__ import annotations

import numpy as np

from a2e2_mm.settings import Axes

UPRIGHT_SHARE = 0.95
MIN_ELONGATED = 5
AGREEMENT = 0.8  # Of same-class pairs of boxes. Arbitrary order gives 0.5.
CLEARLY_ELONGATED = 0.12  # The log of a side ratio that label noise seldom reverses.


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
