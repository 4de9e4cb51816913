"""A bootstrap over scenes, since the objects of one scene share their light, sensor and labeller.

Every quantity is computed with a leading axis of draws. Draw 0 is the data as it is.
"""

from __future__ import annotations

import numpy as np

DRAWS = 200
MAX_BLOCKS = 256  # Scenes are pooled into blocks beyond this, which keeps every table small.
MIN_BLOCKS = 3


class Bootstrap:
    """Bayesian bootstrap weights: never zero, so that a rare class is present in every draw."""

    def __init__(self, scene_of_image: np.ndarray) -> None:
        self.block_of_image = scene_of_image % MAX_BLOCKS
        self.blocks = int(self.block_of_image.max()) + 1
        # A block's weights do not depend on how many there are, so two runs can be paired.
        self.weights = np.random.default_rng(0).exponential(size=(self.blocks, 1 + DRAWS)).T
        self.weights[0] = 1

    def tally(
        self, image: np.ndarray, cell: np.ndarray, cells: int, values: np.ndarray | None = None
    ) -> np.ndarray:
        """(blocks, cells) counts, or sums of ``values``."""
        index = self.block_of_image[image] * cells + cell
        return np.bincount(index, values, self.blocks * cells).reshape(self.blocks, cells)

    def totals(self, by_block: np.ndarray) -> np.ndarray:
        """Each draw's sum over blocks."""
        return np.tensordot(self.weights, by_block, axes=1)


def interval(draws: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """The 95% interval, on a new last axis. It is NaN where too few blocks hold any data."""
    bounds = np.quantile(draws[1:], [0.025, 0.975], axis=0)
    return np.moveaxis(np.where(blocks >= MIN_BLOCKS, bounds, np.nan), 0, -1)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN, not 0, where there is nothing to divide by."""
    return numerator / np.where(denominator > 0, denominator, np.nan)
