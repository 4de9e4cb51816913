"""Where mAP goes: the price of any set of errors is the mAP that fixing them would gain.

The fixes are TIDE's (Bolya et al., ECCV 2020). A price is an upper bound, and prices do not add up.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Sequence

import numpy as np

from a2e2_mm.measure.average_precision import area, split_by_class
from a2e2_mm.measure.boxes import as_rotated
from a2e2_mm.measure.error_kinds import BACKGROUND, CAUSES, CLASS, KINDS, MISSED, find_errors
from a2e2_mm.measure.matching import Matching

# Where each band starts. Size is the root of the area in pixels, and 32 and 96 are COCO's bounds.
BANDS = {"size": (0, 16, 32, 96, 256), "aspect_ratio": (1, 1.5, 3, 6)}


@dataclass(frozen=True)
class ClassLoss:
    name: str
    errors: int  # Those whose object or detection is of this class.
    ap_gain: float  # In the class's own AP.
    map_gain: float  # Its part of the kind's `map_gain`. These parts do add up.


@dataclass(frozen=True)
class CauseLoss:
    cause: str  # One of `CAUSES`.
    errors: int
    map_gain: float


@dataclass(frozen=True)
class Loss:
    kind: str  # One of `KINDS`.
    errors: int
    map_gain: float
    by_class: list[ClassLoss]  # For each class that has objects.
    by_cause: list[CauseLoss]  # Empty, but for "location".


@dataclass(frozen=True)
class ShapeLoss:
    """The errors of every kind in one band of size or of aspect ratio."""

    by: str  # A key of `BANDS`.
    band: int  # As in `Prices.bands`.
    low: float
    high: float | None  # None for the last band, which has no upper bound.
    objects: int
    found: int  # The objects that have a true positive, at any score.
    errors: int
    map_gain: float


class _Curve(NamedTuple):
    """One class's places by falling score: its detections, and those that a fix would bring it."""

    error: np.ndarray  # The error that holds each place, or -1 for a true positive.
    counts: np.ndarray  # Whether the place is filled before that error is fixed.
    recovers: np.ndarray  # Whether it is a true positive after.
    missed: np.ndarray  # The class's missed objects, as errors.
    objects: int


class Prices:
    """Prices under the matching's own AP rule. Each call redoes only the classes that it touches.

    Attributes:
        errors: The table of E errors.
        ap: (C,) each class's AP, NaN where it has no object.
    """

    def __init__(self, matching: Matching) -> None:
        self.matching, self.errors = matching, find_errors(matching)
        self._curves = self._lay_out_curves()
        none = np.zeros(len(self.errors.kind) + 1, bool)
        self.ap = np.array([self._ap(curve, none) for curve in self._curves])
        self._scored_classes = max(int(np.isfinite(self.ap).sum()), 1)

    def ap_gain(self, fixed: np.ndarray) -> np.ndarray:
        """(C,) what each class's AP gains when the errors marked in ``fixed`` (E,) are fixed."""
        touched = np.zeros(len(self.ap) + 1, bool)
        rows, fixed = np.flatnonzero(fixed), np.append(fixed, False)
        touched[self.errors.true_class[rows]] = touched[self.errors.predicted_class[rows]] = True
        gain = np.zeros(len(self.ap))
        for label in np.flatnonzero(touched[:-1] & np.isfinite(self.ap)):
            gain[label] = self._ap(self._curves[label], fixed) - self.ap[label]
        return gain

    def of_errors(self, fixed: np.ndarray) -> float:
        """The price of the errors marked in ``fixed`` (E,)."""
        return float(self.ap_gain(fixed).sum() / self._scored_classes)

    def of_pair(self, a: int, b: int) -> float:
        """The price of taking either class for the other, second detections included."""
        errors = self.errors
        return self.of_errors((errors.kind == CLASS) & errors.involving(a) & errors.involving(b))

    def of_objects(self, chosen: np.ndarray) -> float:
        """The price of every error on the objects marked in ``chosen`` (N,), as in `Truth`."""
        return self.of_errors(np.append(chosen, False)[self.errors.truth])

    def of_lost_objects(self, label: int) -> float:
        """The price of a class's objects that have no true positive, whatever became of them."""
        return self.of_objects((self.matching.truth.label == label) & ~self.matching.found)

    def of_background(self, labels: Sequence[int]) -> float:
        """The price of these classes' detections that touch no object."""
        named = np.isin(self.errors.predicted_class, labels)
        return self.of_errors(named & (self.errors.kind == BACKGROUND))

    def by_kind(self, names: Sequence[str]) -> list[Loss]:
        """One row for each of `KINDS`, in that order."""
        errors, rows = self.errors, []
        for kind, title in enumerate(KINDS):
            fixed = errors.kind == kind
            gain = self.ap_gain(fixed)
            share = gain / self._scored_classes
            true, named = errors.true_class[fixed], errors.predicted_class[fixed]
            involved = np.append(true, named[named != true]) + 1
            counts = np.bincount(involved, minlength=len(names) + 1)[1:]
            by_class = [
                ClassLoss(names[c], int(counts[c]), float(gain[c]), float(share[c]))
                for c in np.flatnonzero(np.isfinite(self.ap))
            ]
            by_cause = self._by_cause() if title == "location" else []
            rows.append(Loss(title, int(fixed.sum()), float(share.sum()), by_class, by_cause))
        return rows

    def by_shape(self) -> list[ShapeLoss]:
        """One row for each band that holds an object or an error."""
        counted, found, rows = ~self.matching.truth.ignored, self.matching.found, []
        for by, (of_object, of_error) in self.bands.items():
            for band, (low, high) in enumerate(zip(BANDS[by], (*BANDS[by][1:], None))):
                own, fixed = counted & (of_object == band), of_error == band
                counts = [int(np.count_nonzero(part)) for part in (own, own & found, fixed)]
                if any(counts):
                    objects, hits, errors = counts
                    gain = self.of_errors(fixed)
                    rows.append(ShapeLoss(by, band, low, high, objects, hits, errors, gain))
        return rows

    @cached_property
    def bands(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each key of `BANDS`, the band of each object (N,) and of each error (E,).

        An error has its object's shape, or on background its own.
        """
        truth, alone = self.matching.truth, self.errors.truth < 0
        box = [truth.box, self.matching.detections.box[self.errors.detection[alone]]]
        width, height = np.concatenate([as_rotated(part)[:, 2:4] for part in box]).T
        long, short = np.maximum(width, height), np.minimum(width, height)
        row = np.where(alone, len(truth.box) + alone.cumsum() - 1, self.errors.truth)
        values = {"size": np.sqrt(long * short), "aspect_ratio": long / np.maximum(short, 1e-6)}
        # A side of 32 may be stored as 31.99999.
        bands = {by: np.digitize(values[by] + 1e-3, BANDS[by][1:]) for by in BANDS}
        return {by: (band[: len(truth.box)], band[row]) for by, band in bands.items()}

    def _by_cause(self) -> list[CauseLoss]:
        marks = [self.errors.cause == cause for cause in range(len(CAUSES))]
        return [CauseLoss(c, int(m.sum()), self.of_errors(m)) for c, m in zip(CAUSES, marks)]

    def _lay_out_curves(self) -> list[_Curve]:
        matching, errors, classes = self.matching, self.errors, self.matching.classes
        scored = matching.ranked[~matching.neutral[matching.ranked]]
        wrong = matching.hit[scored] < 0
        error = np.where(wrong, wrong.cumsum() - 1, -1)
        recovers = np.append(errors.recovers, False)[error]
        # A class error that recovers its object has a second place, in that object's class.
        moves = np.append(errors.recovers & (errors.kind == CLASS), False)[error]
        place = np.repeat(np.arange(len(scored)), 1 + moves)
        counts = np.diff(place, prepend=-1) > 0
        error, label = error[place], matching.detections.label[scored][place]
        recovers = (recovers & ~moves)[place] | ~counts
        label[~counts] = errors.true_class[error[~counts]]

        missed = np.flatnonzero(errors.kind == MISSED)
        objects = np.bincount(matching.truth.label[~matching.truth.ignored], minlength=classes)
        groups = split_by_class(label, classes), split_by_class(errors.true_class[missed], classes)
        return [
            _Curve(error[own], counts[own], recovers[own], missed[lost], count)
            for own, lost, count in zip(*groups, objects)
        ]

    def _ap(self, curve: _Curve, fixed: np.ndarray) -> float:
        """``fixed`` is (E + 1,), with a last False that the true positives read."""
        objects = curve.objects - np.count_nonzero(fixed[curve.missed])
        if not objects:
            # TIDE gives 0 to a class whose every object is missed. Finding them all is worth 1.
            return 1.0 if curve.objects else np.nan
        changed = fixed[curve.error]
        hit = (curve.error < 0) | (changed & curve.recovers)
        seen = np.flatnonzero(hit[hit | (curve.counts & ~changed)]) + 1
        right = np.arange(1, len(seen) + 1)
        return area(right / objects, right / seen, self.matching.ap_rule)
