"""The record that every label format, and every MMEngine dataset, is read into."""

from __future__ import annotations

import math
from array import array
from dataclasses import dataclass
from typing import Any, Iterable, Mapping, NamedTuple, Sequence

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.names import class_indices

MAX_BOXES = 10_000_000
MAX_CLASSES = 200
MAX_COORDINATE = 1e7
DIFFICULTY_THRESHOLD = 100  # MMRotate's default: an object more difficult than this is ignored.
IGNORED = 1000  # The difficulty of an object that its format says to ignore.
CROWD = 1001  # The difficulty of a region that holds many objects, as COCO's `iscrowd`.


class Box(NamedTuple):
    """Readers may give plain tuples in this order, which are quicker to make."""

    name: str
    corners: Sequence[float]  # x1 y1 ... x4 y4 in pixels, in the order labelled.
    difficulty: int
    line: int


class LabelledImage(NamedTuple):
    name: str  # The image's file name, without folder or suffix.
    label_file: str  # Empty where a dataset does not say.
    boxes: Sequence[tuple[str, Sequence[float], int, int]]
    gsd: float = math.nan
    path: str = ""
    split: str = "train"
    unread: Sequence[str] = ()  # As in Annotations.


@dataclass(frozen=True)
class Annotations:
    """I images and their N objects, as columns. Objects are in image order."""

    classes: tuple[str, ...]
    image_names: np.ndarray  # (I,)
    image_paths: np.ndarray  # (I,) empty where unknown
    label_files: np.ndarray  # (I,)
    gsd: np.ndarray  # (I,) metres per pixel, NaN where unknown
    split: np.ndarray  # (I,) "train", "val" or "test"
    image: np.ndarray  # (N,)
    label: np.ndarray  # (N,)
    corners: np.ndarray  # (N, 4, 2)
    ignored: np.ndarray  # (N,)
    line: np.ndarray  # (N,)
    crowd: np.ndarray  # (N,) ignored, and a detection anywhere inside it is neither right nor wrong
    unread: tuple[str, ...] = ()  # "place: cause" for each label file or object that was not read

    @classmethod
    def from_format_1(cls, **columns: Any) -> Annotations:
        return cls(**columns, crowd=np.zeros_like(columns["ignored"]))

    def where(self, row: int) -> str:
        """Where a user finds this object."""
        image = self.image[row]
        return _place(self.label_files[image], self.image_names[image], self.line[row])


def _place(label_file: str, image_name: str, line: int) -> str:
    if not label_file:
        return f"image {image_name}, object {line}"
    return (
        f"{label_file}, {'annotation' if label_file.lower().endswith('.json') else 'line'} {line}"
    )


def collect(
    images: Iterable[LabelledImage],
    classes: Sequence[str] | None = None,
    difficulty_threshold: int = DIFFICULTY_THRESHOLD,
) -> Annotations:
    """Gather images into columns. Without ``classes``, they are the names found, sorted."""
    spellings: dict[str, int] = {}
    corners, spelling, difficulty, line = array("d"), array("q"), array("q"), array("q")
    headers = []
    unread: list[str] = []
    for image in images:
        name, label_file, boxes, gsd, path, split, not_read = image
        unread += not_read
        headers.append((name, path, label_file, gsd, split, len(boxes)))
        for class_name, box_corners, box_difficulty, box_line in boxes:
            spelling.append(spellings.setdefault(class_name, len(spellings)))
            corners.extend(box_corners)
            difficulty.append(box_difficulty)
            line.append(box_line)
        require_few_enough(len(line))
    if not headers:
        raise A2E2Error("There are no images to read.")
    names, paths, label_files, gsds, splits, counts = map(np.array, zip(*headers))
    image_of = np.repeat(np.arange(len(names)), counts)
    spelled = np.asarray(spelling)

    def place(rows: np.ndarray) -> str:
        row = int(rows.argmax())
        return _place(label_files[image_of[row]], names[image_of[row]], line[row])

    points = np.asarray(corners).reshape(-1, 8)
    absurd = ~(np.abs(points) < MAX_COORDINATE).all(axis=1)
    if absurd.any():
        cause = f"a coordinate is NaN, infinite or beyond {MAX_COORDINATE:,.0f} pixels"
        raise A2E2Error(f"{place(absurd)}: {cause}.")
    uses = dict(zip(spellings, np.bincount(spelled).tolist()))
    classes, indices = class_indices(uses, classes, lambda name: place(spelled == spellings[name]))
    if len(classes) > MAX_CLASSES:
        raise A2E2Error(f"There are {len(classes)} classes, and the limit is {MAX_CLASSES}.")
    return Annotations(
        classes=classes,
        image_names=names,
        image_paths=paths,
        label_files=label_files,
        gsd=gsds.astype(float),
        split=splits,
        image=image_of,
        label=np.array(indices, dtype=int)[spelled],
        corners=points.reshape(-1, 4, 2),
        ignored=np.asarray(difficulty) > difficulty_threshold,
        line=np.asarray(line),
        crowd=np.asarray(difficulty) == CROWD,
        unread=tuple(unread),
    )


def require_few_enough(boxes: int) -> None:
    if boxes > MAX_BOXES:
        raise A2E2Error(f"There are more than {MAX_BOXES:,} boxes, which is the limit.")


def flagged_difficulty(flags: Mapping[str, Any]) -> int:
    """From the check boxes that a labelling tool stores with an object."""
    levels = {"iscrowd": CROWD, "ignore": IGNORED, "difficult": 1}
    return next((levels[key] for key in levels if str(flags.get(key)).lower() in ("true", "1")), 0)


def upright_corners(left: float, top: float, right: float, bottom: float) -> list[float]:
    return [left, top, right, top, right, bottom, left, bottom]


def rotated_corners(x: float, y: float, width: float, height: float, angle: float) -> list[float]:
    """Corners with the width as the first edge. The angle is in radians.

    >>> rotated_corners(5, 5, 4, 2, 0)
    [3.0, 4.0, 7.0, 4.0, 7.0, 6.0, 3.0, 6.0]
    """
    cos, sin = math.cos(angle), math.sin(angle)
    corners = []
    for along, across in ((-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)):
        u, v = along * width, across * height
        corners += [x + u * cos - v * sin, y + u * sin + v * cos]
    return corners
