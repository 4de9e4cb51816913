"""Patches and copies of one scene, known by their names, and the objects that they repeat."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from a2e2_mm.labels.annotations import Annotations

# The second field is the window's side for MMRotate's splitter, which does not resample, and the
# resize rate for DOTA_devkit's, which does.
PATCH_NAME = re.compile(r"(.+)__(\d+(?:\.\d+)?)__(\d+)___(\d+)")
# Roboflow's flipped, turned and cropped copies of one image differ in the hash after ".rf.".
COPY_MARK = ".rf."
LARGEST_RATE = 16
SAME_PLACE = 2.0  # Pixels. Splitters round coordinates.


@dataclass(frozen=True)
class Scenes:
    """Where each image lies in its scene. An image that is no patch or copy is its own scene."""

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
        names[image] = names[image].partition(COPY_MARK)[0]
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
    kind = scene * len(annotations.classes) + annotations.label
    names = annotations.image_names.tolist()
    is_copy = np.array([COPY_MARK in name and not PATCH_NAME.fullmatch(name) for name in names])
    copies, patches = (
        rows[is_copy[annotations.image[rows]]],
        rows[~is_copy[annotations.image[rows]]],
    )
    first[copies] = copies[_first_in_turn(kind[copies], annotations.image[copies])]
    nearby = patches[_first_nearby(kind[patches], scene_corners(annotations, scenes)[patches])]
    first[patches] = np.where(
        annotations.image[nearby] < annotations.image[patches], nearby, patches
    )
    return first


def _first_in_turn(kind: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Objects move between copies, so the k-th of a class in each copy is taken to be the same."""
    order = np.lexsort((kind, image))
    starts = _first_equal(np.column_stack([kind, image])[order])
    turn = np.empty_like(order)
    turn[order] = np.arange(len(order)) - starts
    return _first_equal(np.column_stack([kind, turn]))


def _first_nearby(kind: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """For each box, the first of its kind whose bounds lie within SAME_PLACE of its own."""
    points = np.column_stack([kind * 2 * SAME_PLACE, corners.min(axis=1), corners.max(axis=1)])
    # One box stands for all with the same whole pixels, or n stacked boxes would make n² pairs.
    stand_in = _first_equal(points.round())
    first = np.arange(len(points))
    kept = np.flatnonzero(stand_in == first)
    tree = cKDTree(points[kept], balanced_tree=False)
    earlier, later = kept[tree.query_pairs(SAME_PLACE, p=np.inf, output_type="ndarray")].T
    np.minimum.at(first, later, earlier)
    return first[stand_in]


def _first_equal(keys: np.ndarray) -> np.ndarray:
    """For each row of the (n, k) ``keys``, the first row that equals it."""
    order = np.lexsort(keys.T)
    is_new = np.ones(len(order), bool)
    is_new[1:] = np.diff(keys[order], axis=0).any(axis=1)
    first = np.empty_like(order)
    first[order] = order[is_new][np.cumsum(is_new) - 1]
    return first
