"""Cut a scene into tiles like the validation images, and join their detections again.

A window is left, top, right and bottom, in the scene's pixels. A size is width and height.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np
import shapely

from a2e2_mm.measure.boxes import to_corners

SLACK = 1.25  # An image this much larger than any validation image is still taken whole.
WHOLE_OBJECTS = 0.98  # The share of labelled objects that fit in the overlap.
JITTER = 0.25  # Of a box's short side: how far two tiles may disagree on its centre.
EDGE = 2  # Pixels. A box this near to a tile's edge may be cut by it.
SAME_OBJECT = 0.5


@dataclass(frozen=True)
class Tiling:
    tile: tuple[int, int]
    overlap: float
    largest_whole: tuple[float, float]  # Its short side and its long side.

    @classmethod
    def like(cls, sizes: np.ndarray, corners: np.ndarray, side: int | None = None) -> Tiling:
        """From validation images' (I, 2) sizes and labels' (N, 4, 2) corners.

        The pipeline then resizes a tile as it resizes those images. ``side`` sets a square tile
        instead, and 0 turns tiling off.
        """
        overlap = float(np.quantile(np.ptp(corners, axis=1).max(axis=1), WHOLE_OBJECTS))
        if side is not None:
            return cls((side, side), overlap, (side or np.inf, side or np.inf))
        width, height = sizes[np.argsort(sizes.prod(axis=1))[len(sizes) // 2]].tolist()
        short, long = SLACK * np.sort(sizes, axis=1).max(axis=0)
        return cls((width, height), overlap, (float(short), float(long)))

    def cuts(self, size: Sequence[int]) -> bool:
        return bool((np.sort(size) > self.largest_whole).any())

    def windows(self, size: Sequence[int], overlapping: bool = True) -> np.ndarray:
        """(rows, columns, 4): as few tiles as cover the scene, evenly spread."""
        if not self.cuts(size):
            return np.array([[[0, 0, *size]]])
        starts = []
        for length, side in zip(size, self.tile):
            step, spare = side - overlapping * min(self.overlap, side / 2), max(length - side, 0)
            starts.append(np.linspace(0, spare, int(np.ceil(spare / step)) + 1).round().astype(int))
        corner = np.stack(np.meshgrid(*starts), axis=2)
        return np.concatenate([corner, np.minimum(corner + self.tile, size)], axis=2)


def cores(windows: np.ndarray) -> np.ndarray:
    """(rows, columns, 4): each tile's own part of the scene, up to the middle of its overlaps."""
    own = windows.astype(float)
    own[:, 1:, 0] = own[:, :-1, 2] = (windows[:, 1:, 0] + windows[:, :-1, 2]) / 2
    own[1:, :, 1] = own[:-1, :, 3] = (windows[1:, :, 1] + windows[:-1, :, 3]) / 2
    return own


def moved(box: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Boxes of 4, 5 or 8 columns, from a tile's pixels to the scene's."""
    columns = box.shape[1]
    shift = np.r_[window[:2], 0, 0, 0] if columns == 5 else np.tile(window[:2], columns // 2)
    return box + shift.astype(box.dtype)


def centred_in(box: np.ndarray, window: np.ndarray, slack: float = 0) -> np.ndarray:
    """(N,) whether each box's centre is in the window, or within ``slack`` short sides of it."""
    reach = slack * box[:, 2:4].min(axis=1, keepdims=True)
    return ((box[:, :2] >= window[:2] - reach) & (box[:, :2] <= window[2:] + reach)).all(axis=1)


def without_repeats(
    box: np.ndarray, label: np.ndarray, score: np.ndarray, window: np.ndarray, size: Sequence[int]
) -> np.ndarray:
    """The rows to keep, best score first, of (N, 5) boxes that were found in (N, 4) windows.

    A detection gives way to a better one from another tile that covers half of it, if they have
    one class or it is cut by its tile's edge. A cut box competes with half of its score.
    """
    corners = to_corners(box)
    cut = (corners.min(axis=1) < window[:, :2] + EDGE) & (window[:, :2] > 0)
    cut |= (corners.max(axis=1) > window[:, 2:] - EDGE) & (window[:, 2:] < size)
    order = np.argsort(-score / (1 + cut.any(axis=1)), kind="stable")
    cut, label, window = cut.any(axis=1)[order], label[order], window[order]
    shapes = shapely.polygons(corners[order])
    pairs = shapely.STRtree(shapes).query(shapes)
    better, worse = pairs
    rivals = (better < worse) & (window[better] != window[worse]).any(axis=1)
    better, worse = pairs[:, rivals & ((label[better] == label[worse]) | cut[worse])]
    area = shapely.area(shapes)
    smaller = np.where(label[better] == label[worse], area[better], np.inf).clip(max=area[worse])
    same = shapely.area(shapely.intersection(shapes[better], shapes[worse])) > SAME_OBJECT * smaller
    kept = np.ones(len(box), bool)
    for winner, loser in sorted(zip(better[same].tolist(), worse[same].tolist())):
        kept[loser] &= not kept[winner]
    return order[kept][np.argsort(-score[order[kept]], kind="stable")]
