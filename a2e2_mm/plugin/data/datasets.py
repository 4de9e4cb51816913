"""A config's datasets as annotations: each image once, with its raw corners."""

from __future__ import annotations

import copy
import math
import os
from typing import Any, Iterator, NamedTuple, Sequence

import cv2
import numpy as np
from mmengine.registry import DATASETS

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import (
    IGNORED,
    Annotations,
    Box,
    LabelledImage,
    collect,
    rotated_corners,
    upright_corners,
)
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.names import as_classes


class Item(NamedTuple):
    """An image of a dataset. ``source[index]`` loads it through its pipeline."""

    path: str
    source: Any
    labels: Any  # The innermost dataset.
    index: int  # type: ignore[assignment]


def build_dataset(config: Any, split: str) -> Any:
    loader = config.get(f"{split}_dataloader")
    if not loader:
        raise A2E2Error(f"The config has no {split}_dataloader.")
    try:
        dataset = DATASETS.build(copy.deepcopy(loader["dataset"]))
        dataset.full_init()
    except A2E2Error:
        raise
    except (AssertionError, LookupError, OSError, TypeError, ValueError) as error:
        raise A2E2Error(
            f"The dataset of {split}_dataloader does not load: {type(error).__name__}: {error}\n"
            "Check its paths. `a2e2 geometry LABELS --classes ...` names the line of a bad label."
        ) from error
    return dataset


def distinct_items(dataset: Any) -> list[Item]:
    """Through Concat, Repeat and ClassBalanced wrappers. Sorted, since a glob's order varies."""
    items: dict[str, Item] = {}
    for source, labels in _innermost(dataset):
        for index in range(len(labels)):
            path = absolute(labels.get_data_info(index)["img_path"])
            items.setdefault(path, Item(path, source, labels, index))
    return [items[path] for path in sorted(items)]


def absolute(path: str) -> str:
    """So that a report can find its crops from any directory."""
    return os.path.abspath(path)  # noqa: PTH100  Path objects are slow in bulk.


def _innermost(dataset: Any) -> Iterator[tuple[Any, Any]]:
    inner = getattr(dataset, "datasets", None) or [getattr(dataset, "dataset", None)]
    if inner[0] is None:
        yield dataset, dataset
        return
    for member in inner:
        for source, labels in _innermost(member):
            # A mixing wrapper holds the end of the pipeline, and keeps its member's indices.
            yield (dataset if hasattr(dataset, "pipeline") and labels is member else source), labels


def annotations_of(splits: dict[str, list[Item]], boxes_from_masks: bool) -> Annotations:
    items = [item for split in splits.values() for item in split]
    datasets = {id(item.labels): item.labels for item in items}.values()
    listed = {as_classes(dataset.metainfo.get("classes") or ()) for dataset in datasets}
    if len(listed) != 1 or not all(listed):
        raise A2E2Error(f"The config's datasets must name one list of classes, not {listed}.")
    (classes,) = listed
    images = (
        _labelled_image(item, split, classes, boxes_from_masks)
        for split in splits
        for item in splits[split]
    )
    return collect(images, classes)


def _labelled_image(
    item: Item, split: str, classes: Sequence[str], boxes_from_masks: bool
) -> LabelledImage:
    info = item.labels.get_data_info(item.index)
    boxes = [
        Box(
            classes[instance["bbox_label"]],
            _corners(instance, boxes_from_masks),
            IGNORED if instance.get("ignore_flag") else 0,
            instance.get("line", position),
        )
        for position, instance in enumerate(info.get("instances", ()), 1)
        if len(instance["bbox"])  # An unlabelled image of DOTADataset has one empty instance.
    ]
    gsd, label_file = info.get("gsd", math.nan), info.get("label_file", "")
    return LabelledImage(image_name(item.path), label_file, boxes, gsd, item.path, split)


def _corners(instance: dict[str, Any], boxes_from_masks: bool) -> Sequence[float]:
    if boxes_from_masks and isinstance(instance.get("mask"), list):
        points = np.concatenate(instance["mask"]).astype(np.float32).reshape(-1, 2)
        return (points if len(points) == 4 else cv2.boxPoints(cv2.minAreaRect(points))).ravel()
    box = [float(value) for value in np.ravel(instance["bbox"])]
    return box if len(box) == 8 else (rotated_corners if len(box) == 5 else upright_corners)(*box)


def as_boxes(corners: np.ndarray, columns: int) -> np.ndarray:
    """Corners as the detector's kind of box, converted as MMRotate's pipelines convert them."""
    corners = corners.astype(np.float32)
    if columns == 5:
        rectangles = map(cv2.minAreaRect, corners)
        boxes = [(*centre, *size, math.radians(angle)) for centre, size, angle in rectangles]
        return np.array(boxes, np.float32).reshape(-1, 5)
    if columns == 4:
        return np.hstack([corners.min(axis=1), corners.max(axis=1)])
    return corners.reshape(-1, 8)
