"""The verdict rules. The paper gives none, so every threshold here is ours: see docs/verdicts.md.

Each condition is an array over the variants of ``Signs``. Variant 0 decides, and the others show
whether the verdict is stable.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Iterator, Literal

import numpy as np
from scipy.special import ndtr

from a2e2_mm.diagnosis.significance import discoveries, p_rate_above
from a2e2_mm.diagnosis.signs import RESAMPLED, STRONGER_PRIOR, Signs
from a2e2_mm.measure.resampling import MIN_BLOCKS, ratio

Source = Literal["collapsed", "affinity", "contested", "heterogeneity"]
Obstacle = Literal[
    "no detections", "no posterior", "no objects", "few objects", "few errors", "untrained",
    "sizes unknown", "scale", "mixed signs", "partly learned", "scarce twins",
]  # fmt: skip

TRAINED_RECALL = 0.3
LOST_RECALL = 0.5
SCARCE_SHARE = 1 / 3  # Of the median class's training objects, or of the class that takes over.
HANDFUL, WELL_POPULATED = 20, 100  # Training objects.
HIGH_BC = 0.8
ONE_SIZE_BC = 0.9  # Just above what a class shares with one that is twice as wide on one side.
HIGH_MI_SHARE = 0.3  # Of the pair's total entropy. MI itself falls as class counts grow.
ODD_SIZED_SHARE = 0.2
ODD_SIZED_SHARE_IF_WIDE = 0.5  # A mixed class holds odd sizes anyway, so most errors must be odd.
MIN_EXCESS = 0.1  # As a share of the floor.
WIDE_DISCOVERY_RATE = 0.01  # Stricter than for confusion, since re-labelling costs the most.
MIN_MEASURED = 20
MIN_ERRORS = 3


@dataclass(frozen=True)
class Finding:
    source: Source | None  # With an obstacle, this is only suspected.
    classes: tuple[int, ...]
    obstacle: Obstacle | None
    holds: np.ndarray  # (V,)


class Rules:
    def __init__(self, signs: Signs, min_confusion: float) -> None:
        self.signs, self.min_confusion = signs, min_confusion
        self.classes = len(signs.train_count)
        self.other = ~np.eye(self.classes, dtype=bool)
        self.objects = signs.confusion[:, :-1].sum(axis=2)
        self.errors = signs.confusion[:, :-1, :-1] * self.other
        hits = np.diagonal(signs.confusion, axis1=1, axis2=2)[:, :-1]
        self.recall = ratio(hits, self.objects)
        self.trained = ratio(hits[0].sum(), self.objects[0].sum()) >= TRAINED_RECALL
        self.objects_by_block = signs.confusion_by_block[:, :-1].sum(axis=2)

    def findings(self) -> list[Finding]:
        if not self.signs.has_detections:
            return list(self._risks())
        return [*self._collapsed(), *self._pairs(), *self._heterogeneity()]

    @cached_property
    def starved(self) -> np.ndarray:
        """(V, C) scarce, with a bias less settled than that of the class that takes its objects."""
        count, variance = self.signs.train_count, self.signs.bias_variance
        taken = self.errors[0].any(axis=1)
        taker = np.where(taken, self.errors[0].argmax(axis=1), count.argmax())
        scarce = count <= SCARCE_SHARE * np.where(taken, count[taker], np.median(count))
        scarce &= (count < WELL_POPULATED) | (count <= SCARCE_SHARE * np.median(count))
        return scarce & ~(variance < variance[:, taker])

    @cached_property
    def collapsing(self) -> np.ndarray:
        """(V, C)"""
        return self.starved & (self.recall <= LOST_RECALL)

    @cached_property
    def fading(self) -> np.ndarray:
        """(C,) losing objects, with too few in training for any boundary to be judged."""
        losing = self.errors[0].sum(axis=1) >= np.maximum(
            self.min_confusion * self.objects[0], MIN_ERRORS
        )
        return self.starved[0] & (self.signs.train_count < HANDFUL) & losing

    def _collapsed(self) -> Iterator[Finding]:
        hits = np.diagonal(self.signs.confusion_by_block, axis1=1, axis2=2)[:, :-1]
        p = p_rate_above(self.objects_by_block - hits, self.objects_by_block, 1 - LOST_RECALL)
        mostly_lost = discoveries(p, self.starved[0] & (self.objects[0] > 0))
        unseen = self.starved & (self.objects == 0) & ~(self.signs.retention > 0)
        for label in np.flatnonzero(self.collapsing[0] | self.fading | unseen[0]):
            obstacle = _first(
                ("no objects", unseen[0, label]),
                ("untrained", not self.trained),
                ("partly learned", not self.collapsing[0, label]),
                ("few objects", not mostly_lost[label]),
                ("no posterior", not self.signs.has_posterior),
            )
            yield Finding("collapsed", (label,), obstacle, self.collapsing[:, label])

    @cached_property
    def competing(self) -> np.ndarray:
        """(C, C) pairs with no collapsed class, whose errors belong to the collapse."""
        return self.other & _both(~self.collapsing[0] & ~self.fading)

    @cached_property
    def confused(self) -> np.ndarray:
        """(V, C, C) one class loses enough of its objects to the other."""
        often = ratio(self.errors, self.objects[..., None]) >= self.min_confusion
        return _either_way(often) & self.competing

    @cached_property
    def surely_confused(self) -> np.ndarray:
        """(C, C) beyond chance, among all the pairs tested."""
        by_block = self.signs.confusion_by_block[:, :-1, :-1]
        p = p_rate_above(by_block, self.objects_by_block[..., None], self.min_confusion / 2)
        return _either_way(discoveries(p, self.competing & (self.objects[0, :, None] > 0)))

    @cached_property
    def sized(self) -> np.ndarray:
        """(C,) classes whose sizes can support a verdict."""
        signs = self.signs
        enough = (signs.measured >= MIN_MEASURED) & (signs.size_blocks >= MIN_BLOCKS)
        return enough & (signs.size_doubt is None)

    @cached_property
    def bc(self) -> np.ndarray:
        """(V, C, C) NaN where the sizes can support no verdict."""
        return np.where(_both(self.sized), self.signs.bc, np.nan)

    @cached_property
    def size_would_tell(self) -> np.ndarray:
        """(V, C, C) the confused objects have sizes that give the error away."""
        needed = np.where(self.with_wide_class, ODD_SIZED_SHARE_IF_WIDE, ODD_SIZED_SHARE)
        return (self.bc < HIGH_BC) & (self.signs.odd_sized >= needed)

    def _pairs(self) -> Iterator[Finding]:
        signs, bc = self.signs, self.bc
        disputed = signs.mi >= HIGH_MI_SHARE * signs.total_entropy
        populated = _both(signs.train_count >= WELL_POPULATED)
        # A wide class covers its neighbour's size, and then the wide class is the finding.
        covered = self.with_wide_class & (bc < ONE_SIZE_BC) & ~self.size_would_tell
        scarce_twins = ~populated & (bc >= ONE_SIZE_BC)
        ample_twins = populated & (bc >= HIGH_BC)
        learnable = self.size_would_tell | disputed | (~populated & (bc < ONE_SIZE_BC))
        # To overrule sizes that say "stop", a high MI must not hang on the prior.
        learnable &= ~ample_twins | disputed[STRONGER_PRIOR]
        affinity = self.confused & ~covered & ample_twins & ~disputed
        contested = self.confused & ~covered & signs.valid & learnable & ~scarce_twins

        worth_a_line = self.confused[0] & (self.errors[0] + self.errors[0].T >= MIN_ERRORS)
        for a, b in zip(*np.nonzero(np.triu(worth_a_line & ~covered[0]))):
            source: Source | None = None
            if affinity[0, a, b] or contested[0, a, b]:
                source = "affinity" if affinity[0, a, b] else "contested"
            obstacle = _first(
                ("untrained", not self.trained),
                ("few errors", not self.surely_confused[a, b]),
                ("no posterior", source is None and not signs.has_posterior),
                ("sizes unknown", source is None and np.isnan(bc[0, a, b])),
                ("scarce twins", scarce_twins[0, a, b]),
                ("mixed signs", source is None),
            )
            holds = affinity if source == "affinity" else contested
            yield Finding(source, (a, b), obstacle, holds[:, a, b])

    @cached_property
    def wide(self) -> np.ndarray:
        """(V, C) spread beyond the floor on some side, by a margin and beyond chance."""
        signs = self.signs
        excess = signs.cv - signs.floor
        tested = (self.sized & ~signs.is_reference)[:, None] & np.isfinite(excess[0])
        # The bootstrap of a small class is too sure of itself.
        error = np.fmax(
            excess[RESAMPLED].std(axis=0), ratio(signs.cv[0], np.sqrt(2 * signs.measured)[:, None])
        )
        real = discoveries(ndtr(-ratio(excess[0], error)), tested, WIDE_DISCOVERY_RATE)
        return (real & (excess >= MIN_EXCESS * signs.floor)).any(axis=2)

    @cached_property
    def with_wide_class(self) -> np.ndarray:
        """(C, C)"""
        return ~_both(~self.wide[0])

    @cached_property
    def wide_at_any_scale(self) -> np.ndarray:
        return (self.signs.scale_free_cv >= (1 + MIN_EXCESS) * self.signs.floor[0]).any(axis=1)

    def _heterogeneity(self) -> Iterator[Finding]:
        costly = self.confused & ~self.size_would_tell
        holds = self.wide & costly.any(axis=2)
        surely = (costly[0] & self.surely_confused).any(axis=1)
        for label in np.flatnonzero(holds[0]):
            obstacle = _first(
                ("untrained", not self.trained),
                ("scale", not self.wide_at_any_scale[label]),
                ("few errors", not surely[label]),
            )
            yield Finding("heterogeneity", (label,), obstacle, holds[:, label])

    def _risks(self) -> Iterator[Finding]:
        """What the labels alone suggest."""
        alike = self.bc >= HIGH_BC
        for a, b in zip(*np.nonzero(np.triu(alike[0], 1))):
            yield Finding("affinity", (a, b), "no detections", alike[:, a, b])
        for label in np.flatnonzero(self.wide[0] & self.wide_at_any_scale):
            yield Finding("heterogeneity", (label,), "no detections", self.wide[:, label])


def _first(*obstacles: tuple[Obstacle, object]) -> Obstacle | None:
    return next((name for name, applies in obstacles if applies), None)


def _either_way(directed: np.ndarray) -> np.ndarray:
    return directed | directed.swapaxes(-1, -2)


def _both(by_class: np.ndarray) -> np.ndarray:
    return by_class[:, None] & by_class
