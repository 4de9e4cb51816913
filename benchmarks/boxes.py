"""Random scenes of rotated boxes and detections on them, as we and as MMRotate hold them."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from a2e2_mm.evidence.records import Boxes, Detections, Truth
from a2e2_mm.measure.boxes import to_corners


def random_scenes(
    images: int, objects: int, found: int, classes: int, seed: int = 0
) -> tuple[Detections, Truth]:
    """Two in three detections are an object's box, jittered, and a fifth of those are wrong."""
    rng = np.random.default_rng(seed)

    def boxes(count: int) -> np.ndarray:
        return rng.uniform([0, 0, 30, 20, -1.57], [1024, 1024, 90, 70, 1.57], (count, 5))

    total = images * objects
    box, label = boxes(total).astype(np.float32), rng.integers(classes, size=total)
    truth = Truth(np.arange(total) // objects, label, box, np.zeros(total, bool), np.arange(total))
    image = np.arange(images * found) // found
    source = image * objects + rng.integers(objects, size=len(image))
    near = box[source] + rng.normal(0, [4, 4, 3, 3, 0.1], (len(image), 5))
    on_object = rng.random(len(image)) < 2 / 3
    right = on_object & (rng.random(len(image)) < 0.8)
    return Detections(
        image,
        np.where(right, label[source], rng.integers(classes, size=len(image))),
        np.where(on_object[:, None], near, boxes(len(image))).astype(np.float32),
        (rng.permutation(len(image)) / len(image)).astype(np.float32),
        np.full(len(image), -1),
    ), truth


def as_upstream(detections: Detections, truth: Truth, classes: int) -> tuple[list[Any], list[Any]]:
    """The two arguments of ``eval_rbbox_map``."""
    images = np.arange(1, truth.image.max() + 1)
    scored = np.column_stack([detections.box, detections.score])
    results = [
        [scored[rows[detections.label[rows] == label]] for label in range(classes)]
        for rows in np.split(np.arange(len(scored)), np.searchsorted(detections.image, images))
    ]
    annotations = [
        {
            f"{key}{suffix}": column[rows[truth.ignored[rows] == bool(suffix)]]
            for key, column in (("bboxes", truth.box), ("labels", truth.label))
            for suffix in ("", "_ignore")
        }
        for rows in np.split(truth.row, np.searchsorted(truth.image, images))
    ]
    return results, annotations


def write_dota(detections: Detections, truth: Truth, names: Sequence[str], folder: Path) -> None:
    """``labels/`` with a file for each image, and ``Task1/`` with one for each class."""

    def corners(boxes: Boxes) -> list[str]:
        return ["%.2f " * 8 % tuple(row) for row in to_corners(boxes.box).reshape(-1, 8).tolist()]

    files = defaultdict(list)
    for image, label, box in zip(truth.image, truth.label, corners(truth)):
        files[f"labels/P{image:04}.txt"].append(f"{box}{names[label]} 0\n")
    columns = detections.image, detections.label, detections.score, corners(detections)
    for image, label, score, box in zip(*columns):
        files[f"Task1/Task1_{names[label]}.txt"].append(f"P{image:04} {score:.6f} {box[:-1]}\n")
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("".join(lines), encoding="utf-8")
