"""The record that every format of saved detections is read into."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Sequence

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import MAX_BOXES, MAX_COORDINATE

# What a class number may mean: a place in the model's list of classes, or an id in COCO labels.
FROM_ZERO, FROM_ONE, CATEGORY_ID = "from 0", "from 1", "category id"


@dataclass(frozen=True)
class SavedDetections:
    """D detections on I images, with images and classes still as the file gives them."""

    source: str
    ap_rule: Literal["11-point", "coco"]  # That of the tool which writes such files.
    images: Sequence[str | int]  # (I,) names, or ids, or with `by_order` places
    image: np.ndarray  # (D,) in `images`
    label: np.ndarray  # (D,) in `names`, or else a number
    box: np.ndarray  # (D, 4 | 5 | 8) as in `Boxes`
    score: np.ndarray  # (D,)
    names: Sequence[str] | None = None
    numberings: Sequence[str] = (FROM_ZERO,)  # Each that the format allows.
    every_image: bool = False  # Whether `images` also has those with no detection.
    by_order: bool = False
    relative: bool = False  # Whether coordinates are shares of the image's sides.
    true_labels: Sequence[np.ndarray] | None = None  # (I,) the numbers of each image's objects

    def __post_init__(self) -> None:
        check_count(len(self.score), self.source)
        if not len(self.score):
            raise A2E2Error(f"There is no detection in {self.source}.")
        # An upright box's far corner lies beyond its near one, and a rotated box's sides above 0.
        least = {4: self.box[:, :2], 5: 0}.get(self.box.shape[1], -np.inf)
        for faulty, fault in (
            (~((self.score >= 0) & (self.score <= 1)), "a score that is not between 0 and 1"),
            (~(np.abs(self.box) < MAX_COORDINATE), "a coordinate that is NaN, infinite or absurd"),
            (self.box[:, 2:4] < least, "a negative width or height"),
            (self.label < 0, "a negative class number"),
        ):
            if faulty.any():
                image = self.images[self.image[faulty.nonzero()[0][0]]]
                raise A2E2Error(f"{self.source}: a detection on image {image} has {fault}.")


def check_count(detections: int, source: str) -> None:
    if detections > MAX_BOXES:
        raise A2E2Error(f"{source} has more than {MAX_BOXES:,} detections, which is the limit.")


def numbered(keys: Sequence[str | int]) -> tuple[list[str | int], np.ndarray]:
    """The distinct keys in order of appearance, and each key's place among them.

    >>> numbered(["b", "a", "b"])
    (['b', 'a'], array([0, 1, 0]))
    """
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    return list(places), np.fromiter(map(places.__getitem__, keys), int, len(keys))
