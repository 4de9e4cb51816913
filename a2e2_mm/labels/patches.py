"""Patches cut from a larger scene, known by their names, and the objects that they repeat."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from a2e2_mm.labels.annotations import Annotations

# The second field is the window's side for MMRotate's splitter, which does not resample, and the
# resize rate for DOTA_devkit's, which does.
PATCH_NAME = re.compile(r"(.+)__(\d+(?:\.\d+)?)__(\d+)___(\d+)")
LARGEST_RATE = 16
SAME_PLACE = 2.0  # Pixels. Splitters round coordinates.


@dataclass(frozen=True)
class Scenes:
    """Where each image lies in its scene. An image that is no patch is its own scene."""

    names: np.ndarray  # (S,)
    of_image: np.ndarray  # (I,)
    offset: np.ndarray  # (I, 2)
    rate: np.ndarray  # (I,) patch pixels per scene pixel


def scenes_of(image_names: np.ndarray) -> Scenes:
    names = image_names.tolist()
    offset, rate = np.zeros((len(names), 2)), np.ones(len(names))
    for image, name in enumerate(names):
        if "___" in name and (patch := PATCH_NAME.fullmatch(name)):
            names[image] = patch[1]
            offset[image] = int(patch[3]), int(patch[4])
            rate[image] = float(patch[2]) if 0 < float(patch[2]) < LARGEST_RATE else 1
    unique, of_image = np.unique(names, return_inverse=True)
    return Scenes(unique, of_image, offset, rate)


def scene_corners(annotations: Annotations, scenes: Scenes) -> np.ndarray:
    if not scenes.offset.any() and (scenes.rate == 1).all():
        return annotations.corners
    image = annotations.image
    return (annotations.corners + scenes.offset[image, None]) / scenes.rate[image, None, None]


def first_sightings(annotations: Annotations, scenes: Scenes) -> np.ndarray:
    """For each object, the first row that shows the same object: itself, unless it is a repeat."""
    first = np.arange(len(annotations.label))
    scene = scenes.of_image[annotations.image]
    rows = np.flatnonzero(np.bincount(scenes.of_image)[scene] > 1)
    if not len(rows):
        return first
    corners = scene_corners(annotations, scenes)[rows]
    kind = scene[rows] * len(annotations.classes) + annotations.label[rows]
    points = np.column_stack([kind * 2 * SAME_PLACE, corners.min(axis=1), corners.max(axis=1)])
    tree = cKDTree(points, balanced_tree=False)
    earlier, later = rows[tree.query_pairs(SAME_PLACE, p=np.inf, output_type="ndarray")].T
    apart = annotations.image[earlier] != annotations.image[later]
    np.minimum.at(first, later[apart], earlier[apart])
    return first
