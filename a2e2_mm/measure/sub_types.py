"""The best split of each class into two groups of objects, by size and by appearance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.geometry.sizes import Sizes, class_members
from a2e2_mm.measure.recognition import Recognition

MIN_OBJECTS = 20
POWER_STEPS = 15


@dataclass(frozen=True)
class Split:
    """Of a class's n objects."""

    side: int | None  # The side of the box that it goes by, or None for appearance.
    row: np.ndarray  # (n,) in the annotations
    second: np.ndarray  # (n,) which of the two groups each is in
    gap: float  # Between the groups' means.
    distance: np.ndarray  # (n,) from the own group's mean
    offset: np.ndarray  # (n,) the part of that distance that goes across the cut

    @property
    def groups(self) -> tuple[list[int], list[int]]:
        return self.row[~self.second].tolist(), self.row[self.second].tolist()

    @property
    def separation(self) -> float:
        """The gap, over the root mean square distance. One Gaussian in 1-D gives 2.65."""
        return self.gap / max(float(np.sqrt(np.mean(self.distance**2))), 1e-9)


def class_splits(evidence: Evidence, sizes: Sizes, seen: Recognition | None) -> list[list[Split]]:
    """For each class, a split by each side if sizes are reliable, and one by the features."""
    splits: list[list[Split]] = [[] for _ in evidence.annotations.classes]
    for own, members in zip(splits, class_members(sizes.label, len(splits))):
        members = members[~sizes.outlier[members]]
        if sizes.unreliable_because is None and len(members) >= MIN_OBJECTS:
            logs = np.log(sizes.repaired[members])
            own += [split_in_two(logs[:, [side]], sizes.row[members], side) for side in (0, 1)]
    if evidence.objects is not None and seen is not None:
        for own, members in zip(splits, seen.members):
            # Objects that pass for background all look alike to a model, whatever their type.
            members = members[~seen.is_background[members]]
            if len(members) >= MIN_OBJECTS:
                features = evidence.objects.features[members].astype(np.float32)
                features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-9)
                own.append(split_in_two(features, seen.row[members], None))
    return splits


def split_in_two(points: np.ndarray, row: np.ndarray, side: int | None) -> Split:
    """Cut (n, D) points across their first principal direction, as Otsu (1979) cuts a histogram.

    The cut after the k-th point maximises the variance between the groups, which goes as
    (x₁ + … + x_k)² / (k (n − k)) for sorted, centred x.

    >>> split_in_two(np.array([[1.0], [9], [2], [8], [10]]), np.arange(5), 0).second.tolist()
    [False, True, False, True, True]
    """
    points, count = points - points.mean(axis=0), len(points)
    # A few steps of the power method cost far less than a decomposition.
    direction = np.abs(points).max(axis=0) + 1e-9
    for _ in range(POWER_STEPS):
        direction = points @ direction @ points
        direction /= np.linalg.norm(direction) + 1e-30
    along = points @ direction
    order, before = np.argsort(along), np.arange(1.0, count)
    cut = (along[order].cumsum()[:-1] ** 2 / (before * (count - before))).argmax() + 1
    second = np.zeros(count, bool)
    second[order[cut:]] = True
    means = np.array([points[~second].mean(axis=0), points[second].mean(axis=0)])
    spread, gap = points - means[second.astype(int)], float(np.linalg.norm(means[1] - means[0]))
    return Split(side, row, second, gap, np.linalg.norm(spread, axis=1), spread @ direction)
