"""A config's datasets as annotations: each image once, with its raw corners."""

from __future__ import annotations

import copy
import math
import os
from dataclasses import replace
from typing import Any, Iterator, NamedTuple, Sequence

import cv2
import numpy as np
from mmdet.datasets import CocoDataset, MultiImageMixDataset
from mmengine import fileio
from mmengine.registry import DATASETS
from torch.utils.data import Subset

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import (
    CROWD,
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
from a2e2_mm.labels.reading import with_lines
from a2e2_mm.labels.shapes import box_around
from a2e2_mm.plugin.runtime.loading import explained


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
    problem = f"The dataset of {split}_dataloader does not load"
    if key := next(_misspelt_classes(loader), None):
        raise A2E2Error(
            f"{problem}: MMDetection ignores the key {key!r} in metainfo. "
            "Write metainfo=dict(classes=(...)), in small letters."
        )
    advice = (
        "\nCheck its paths, and that its metainfo has the classes of the label files. "
        "`a2e2 geometry LABELS --classes ...` names the line of a bad label."
    )
    with explained(problem, advice):
        dataset = DATASETS.build(copy.deepcopy(loader["dataset"]))
        dataset.full_init()
    return dataset


def _misspelt_classes(described: Any) -> Iterator[str]:
    if isinstance(described, dict):
        if "classes" not in (keys := described.get("metainfo") or ()):
            yield from (key for key in keys if key.lower() == "classes")
        for member in (described.get("dataset"), *described.get("datasets", ())):
            yield from _misspelt_classes(member)


def distinct_items(dataset: Any) -> list[Item]:
    """Through Concat, Repeat, ClassBalanced and mixing wrappers. Sorted, since globs are not."""
    items: dict[str, Item] = {}
    for item in _items(dataset):
        items.setdefault(item.path, item)
    return [items[path] for path in sorted(items)]


def absolute(path: str) -> str:
    """So that a report can find its crops from any directory."""
    return os.path.abspath(path)  # noqa: PTH100  Path objects are slow in bulk.


def _paths(dataset: Any) -> list[str]:
    return [absolute(dataset.get_data_info(index)["img_path"]) for index in range(len(dataset))]


def _items(dataset: Any) -> Iterator[Item]:
    members = getattr(dataset, "datasets", None) or [getattr(dataset, "dataset", None)]
    if members[0] is None:
        yield from (Item(path, dataset, dataset, at) for at, path in enumerate(_paths(dataset)))
    elif isinstance(dataset, MultiImageMixDataset):
        # It holds the end of the pipeline, and counts the images in its own way.
        place = {path: index for index, path in enumerate(_paths(dataset))}
        for item in _items(members[0]):
            if item.path in place:
                yield item._replace(source=Subset(dataset, {item.index: place[item.path]}))
    else:
        for member in members:
            yield from _items(member)


def annotations_of(splits: dict[str, list[Item]], boxes_from_masks: bool) -> Annotations:
    items = [item for split in splits.values() for item in split]
    datasets = {id(item.labels): item.labels for item in items}.values()
    listed = set(map(_classes, datasets))
    if len(listed) != 1 or not all(listed):
        raise A2E2Error(f"The config's datasets must name one list of classes, not {listed}.")
    (classes,) = listed

    def images(ours: bool) -> Iterator[LabelledImage]:
        for split, members in splits.items():
            for item in members:
                if _is(item.labels, "A2E2Dataset") == ours:
                    yield _labelled_image(item, split, classes, boxes_from_masks)

    # Stock datasets forget the line of an object in an XML or JSON file.
    streams = {True: images(ours=True), False: with_lines(images(ours=False))}
    collected = collect((next(streams[_is(i.labels, "A2E2Dataset")]) for i in items), classes)
    unread = (name for dataset in datasets for name in getattr(dataset, "unread", ()))
    return replace(collected, unread=tuple(dict.fromkeys(unread)))


def _classes(dataset: Any) -> tuple[str, ...]:
    """In the order of their labels. CocoDataset takes that from its file, and not from metainfo."""
    listed = as_classes(dataset.metainfo.get("classes") or ())
    if not isinstance(dataset, CocoDataset):
        return listed
    categories = fileio.load(dataset.ann_file, "json", backend_args=dataset.backend_args)[
        "categories"
    ]
    names = {category["id"]: category["name"] for category in categories}
    return tuple(dict.fromkeys([*map(names.__getitem__, dataset.cat_ids), *listed]))


def _labelled_image(
    item: Item, split: str, classes: Sequence[str], boxes_from_masks: bool
) -> LabelledImage:
    info = item.labels.get_data_info(item.index)
    height_first = _is(item.labels, "HRSCDataset", "OneDLOBBDataset")
    boxes = [
        Box(
            classes[instance["bbox_label"]],
            _corners(instance, boxes_from_masks, height_first),
            _difficulty(instance, item.labels),
            instance.get("line", position),
        )
        for position, instance in enumerate(info.get("instances", ()), 1)
        if len(instance["bbox"])  # An unlabelled image of DOTADataset has one empty instance.
    ]
    gsd, label_file = info.get("gsd", math.nan), _label_file(info, item.labels)
    return LabelledImage(
        image_name(item.path), label_file and absolute(label_file), boxes, gsd, item.path, split
    )


def _is(dataset: Any, *names: str) -> bool:
    """By name, since MMRotate may be absent, and its two families have other datasets."""
    return any(kind.__name__ in names for kind in type(dataset).__mro__)


def _label_file(info: dict[str, Any], dataset: Any) -> str:
    if _is(dataset, "DOTADataset"):
        return f"{dataset.ann_file}/{info.get('img_id')}.txt" if dataset.ann_file else ""
    if isinstance(dataset, CocoDataset):
        return dataset.ann_file
    return info.get("label_file") or info.get("xml_path", "")


def _difficulty(instance: dict[str, Any], dataset: Any) -> int:
    if not instance.get("ignore_flag"):
        return 0
    # CocoDataset sets that flag for `iscrowd` alone.
    return CROWD if instance.get("crowd") or isinstance(dataset, CocoDataset) else IGNORED


def _corners(
    instance: dict[str, Any], boxes_from_masks: bool, height_first: bool
) -> Sequence[float]:
    if boxes_from_masks and isinstance(instance.get("mask"), list):
        return box_around(np.concatenate(instance["mask"]).tolist())
    box = [float(value) for value in np.ravel(instance["bbox"])]
    if len(box) == 8:
        return box[2:] + box[:2] if height_first else box  # Our readers start with the width.
    return (rotated_corners if len(box) == 5 else upright_corners)(*box)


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
