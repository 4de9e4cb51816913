"""Which training images to repeat (the paper's T1 and T2), and what else that repeats."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from a2e2_mm.evidence.posterior import CloseCalls
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.measure.resampling import ratio


def images_of_class(annotations: Annotations, label: int) -> np.ndarray:
    return np.unique(annotations.image[_trained_on(annotations) & (annotations.label == label)])


def most_uncertain_images(calls: CloseCalls, pair: Sequence[int], count: int) -> np.ndarray:
    """Those whose objects the posterior's samples disagree on most, between these two classes."""
    between = np.isin(calls.label, pair) & np.isin(calls.rival, pair)
    return _highest(np.bincount(calls.image[between], calls.disagreement[between]), count)


def fullest_images(annotations: Annotations, pair: Sequence[int], count: int) -> np.ndarray:
    """Those with the most objects of the two classes, for a detector with no posterior."""
    rows = _trained_on(annotations) & np.isin(annotations.label, pair)
    return _highest(np.bincount(annotations.image[rows]), count)


def _highest(by_image: np.ndarray, count: int) -> np.ndarray:
    top = np.argsort(-by_image, kind="stable")[:count]
    return np.sort(top[by_image[top] > 0])


def exposure(annotations: Annotations, images: np.ndarray, times: int) -> np.ndarray:
    """(C,) each class's objects in an epoch with the repeats, over those without."""
    rows, classes = _trained_on(annotations), len(annotations.classes)
    repeats = np.where(np.isin(annotations.image[rows], images), times, 1)
    after, before = (np.bincount(annotations.label[rows], w, classes) for w in (repeats, None))
    return ratio(after, before)


def _trained_on(annotations: Annotations) -> np.ndarray:
    return (annotations.split == "train")[annotations.image] & ~annotations.ignored
