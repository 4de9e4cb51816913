"""Choose the images or tiles whose labels are expected to gain most, one after another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator, Sequence

import numpy as np

from a2e2_mm.uncertainty.copies import THUMBNAIL_SIDE
from a2e2_mm.uncertainty.feature_space import squared_distances
from a2e2_mm.uncertainty.needs import Needs
from a2e2_mm.uncertainty.records import Assessed

NEAR = 0.4  # In the feature space: about the distance between two video frames of one object.
SAME_VIEW = 0.98  # Where thumbnails correlate more, objects twice as far apart are still alike.
SAME_IMAGE = 0.25  # The least correlation between two objects of one image.
OPENING_COST = 1.0  # Looking through an image takes about as long as labelling one object.
LEAST_USEFUL = 0.2  # Objects. An image with fewer new ones of the needed classes is not picked.
MOST_COMPARED = 1000  # Detections of one image, by score.


@dataclass(frozen=True)
class Candidate:
    """An image or a tile, with its N detections."""

    image: int
    window: tuple[int, ...] | None  # None for a whole image.
    objects: float  # How many it is expected to hold.
    counts: np.ndarray  # (C,) those, by class
    lessons: np.ndarray  # (N, C) the independent training objects that each detection is worth
    embedding: np.ndarray  # (N, K)
    view: np.ndarray | None = None  # A whole image's `signature`.

    @classmethod
    def of(
        cls, image: int, window: tuple[int, ...] | None, found: Assessed, objects_per_score: float
    ) -> Candidate:
        """A detection counts for its score, more if it is unfamiliar, and less among its like.

        With correlation r, Σ w objects are worth Σ_i w_i / Σ_j r_ij w_j independent ones, which
        is Kish's design effect.
        """
        objects = found.score * np.float32(objects_per_score)
        top = np.argsort(-objects)[:MOST_COMPARED]
        weight, shares, embedding = objects[top], found.class_shares[top], found.embedding[top]
        correlation = SAME_IMAGE * shares @ shares.T
        correlation += (1 - SAME_IMAGE) * _likeness(embedding, embedding)
        independent = weight / np.maximum(correlation @ weight, 1)
        lessons = (independent * (0.5 + found.epistemic_score[top]))[:, None] * shares
        counts = objects @ found.class_shares
        return cls(image, window, float(objects.sum()), counts, lessons, embedding)


@dataclass(frozen=True)
class Pick:
    image: int
    window: tuple[int, ...] | None
    objects: float
    mostly_for: str
    reason: str


def worth(candidates: Sequence[Candidate], needs: Needs) -> np.ndarray:
    """(candidates, C) each one's gain for each object to label, were it the only pick."""
    lessons = np.array([c.lessons.sum(axis=0) for c in candidates]).reshape(-1, len(needs.classes))
    return needs.gain(lessons) / _costs(candidates)[:, None]


def pick(candidates: Sequence[Candidate], needs: Needs, budget: int) -> list[Pick]:
    """The best candidates, best first, until they are expected to hold ``budget`` objects."""
    picks: list[Pick] = []
    spent = 0.0
    for candidate, label in _best_first(candidates, needs):
        objects = max(candidate.objects, 1)
        if picks and spent + objects / 2 > budget:
            break
        spent += objects
        reason = needs.reason(label, candidate.counts[label])
        picks.append(Pick(candidate.image, candidate.window, objects, needs.cases[label], reason))
    return picks


def _best_first(candidates: Sequence[Candidate], needs: Needs) -> Iterator[tuple[Candidate, int]]:
    """Greedy by gain for each object, with the class that gains most.

    A detection that looks like a picked one teaches less. That only ever lowers a candidate's
    gain, so it is worked out for the leader alone (Minoux's lazy greedy method).
    """
    if not candidates:
        return
    lessons = np.array([candidate.lessons.sum(axis=0) for candidate in candidates], float)
    costs, added = _costs(candidates), np.zeros(len(needs.classes))
    unlike = [np.ones(len(candidate.lessons)) for candidate in candidates]
    picked, compared = candidates[0].embedding[:0], np.zeros(len(candidates), int)
    views, picked_from = np.array([_standardised(c.view) for c in candidates]), np.zeros(0, int)
    is_open = np.ones(len(candidates), bool)
    while True:
        gains = needs.gain(added + lessons) - needs.gain(added)
        is_open &= lessons @ (needs.stake > 0) >= LEAST_USEFUL
        value = np.where(is_open, gains.sum(axis=1) / costs, 0)
        while value[(best := int(value.argmax()))] > 0 and compared[best] < len(picked):
            new = slice(compared[best], None)
            sources, source = np.unique(picked_from[new], return_inverse=True)
            reach = 1 + (views[sources] @ views[best] > SAME_VIEW)[source]
            likeness = _likeness(candidates[best].embedding, picked[new], NEAR * reach)
            unlike[best] = np.minimum(unlike[best], 1 - likeness.max(axis=1))
            lessons[best], compared[best] = unlike[best] @ candidates[best].lessons, len(picked)
            gains[best] = needs.gain(added + lessons[best]) - needs.gain(added)
            useful = lessons[best] @ (needs.stake > 0) >= LEAST_USEFUL
            value[best] = useful * gains[best].sum() / costs[best]
        if value[best] <= 0:
            return
        yield candidates[best], int(gains[best].argmax())
        is_open[best], added = False, added + lessons[best]
        picked = np.concatenate([picked, candidates[best].embedding])
        picked_from = np.r_[picked_from, np.full(len(candidates[best].embedding), best)]


def _costs(candidates: Sequence[Candidate]) -> np.ndarray:
    return np.array([candidate.objects for candidate in candidates]) + OPENING_COST


def _likeness(a: np.ndarray, b: np.ndarray, near: float | np.ndarray = NEAR) -> np.ndarray:
    return np.exp(-squared_distances(a, b) / near**2)


def _standardised(view: np.ndarray | None) -> np.ndarray:
    """So that the product of two is their correlation."""
    centred = np.zeros(THUMBNAIL_SIDE**2) if view is None else view.ravel() - view.mean()
    return (centred / (np.linalg.norm(centred) or 1)).astype(np.float32)
