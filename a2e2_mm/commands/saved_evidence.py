"""Join label files and saved detections into the evidence that a pass of the model would give."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Sequence

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.moved import with_images_in
from a2e2_mm.evidence.records import Detections, Evidence, Run, Truth
from a2e2_mm.labels.annotations import MAX_CLASSES, Annotations, collect
from a2e2_mm.labels.finding import find_labels
from a2e2_mm.labels.formats.yolo import class_names
from a2e2_mm.labels.images import image_size, images_in, with_image_paths
from a2e2_mm.labels.names import class_index
from a2e2_mm.labels.reading import labelled_images
from a2e2_mm.labels.results import classes as naming
from a2e2_mm.labels.results.images import pair_images
from a2e2_mm.labels.results.json_file import coco_ids
from a2e2_mm.labels.results.reading import read_results
from a2e2_mm.labels.results.saved import FROM_ZERO, SavedDetections
from a2e2_mm.measure.boxes import from_corners, undo_corners
from a2e2_mm.measure.matching import Matching, is_first, match_boxes

NO_POSTERIOR = "these are saved detections, and it takes the checkpoint (`a2e2 diagnose`)"
SAMPLED_IMAGES = 500  # Enough to check an order of classes or of images.


class Declared(NamedTuple):
    """What label files say of the numbers that a model gives to images and classes."""

    classes: Sequence[str]
    images: dict[Any, str]
    categories: dict[Any, str]


def read_evidence(
    labels: Path,
    results: Path,
    train_labels: Path | None = None,
    images: Path | None = None,
    classes: Sequence[str] = (),
    image_list: Path | None = None,
) -> Evidence:
    """The arguments are those of ``evaluate_detections``. The evaluated split is called "val"."""
    saved = read_results(results)
    flat = images if images is not None and images_in(images) else None
    # Training images come first, so that an object in both splits counts as a training object.
    train = labelled_images([train_labels] if train_labels else [], None)
    val = (image._replace(split="val") for image in labelled_images([labels], None, flat))
    annotations = collect(chain(train, val))
    declared = _declared(labels) if saved.names is None else Declared([], {}, {})
    annotations, place = pair_images(saved, annotations, declared.images, image_list)
    if not (annotations.split[annotations.image] == "val").any():
        raise A2E2Error(f"There is no box in {labels} for the images that were run.")
    annotations = with_image_paths(annotations)
    if images is not None:
        annotations = with_images_in(annotations, images)

    detections = _detections(saved, place, annotations)
    if saved.by_order:
        _require_right_order(detections, annotations, saved.source)
    annotations, label = _name_classes(saved, detections, annotations, place, declared, classes)
    detections = replace(detections, label=label[detections.label])
    truth = _truth(annotations, detections, annotations.split == "val")
    source = Run("val", ap_rule=saved.ap_rule, no_posterior=NO_POSTERIOR)
    return Evidence(annotations, run=source, truth=truth, detections=detections)


def _declared(labels: Path) -> Declared:
    sets = find_labels([labels]).sets
    if sets[0].format == "yolo":
        names = class_names(Path(sets[0].folder).resolve())
        return Declared([names[number] for number in sorted(names)], {}, {})
    if sets[0].format == "coco" and len(sets) == len(sets[0].files) == 1:
        images, categories = coco_ids(sets[0].files[0])
        return Declared(list(dict.fromkeys(categories.values())), images, categories)
    return Declared([], {}, {})


def _detections(saved: SavedDetections, place: np.ndarray, labels: Annotations) -> Detections:
    """In pixels and in image order. A label is still a place among the file's distinct numbers."""
    box = saved.box
    if saved.relative:
        sizes = np.array([_size(labels, image) for image in place])
        box = box * np.tile(sizes, box.shape[1] // 2)[saved.image]
    if box.shape[1] == 8:
        box = undo_corners(box)
    image = place[saved.image]
    order = np.argsort(image, kind="stable")
    label = np.searchsorted(np.unique(saved.label), saved.label)
    box, score = box[order].astype(np.float32), saved.score[order].astype(np.float32)
    return Detections(image[order], label[order], box, score, np.full(len(order), -1))


def _size(labels: Annotations, image: int) -> tuple[int, int]:
    if not Path(labels.image_paths[image]).is_file():
        raise A2E2Error(
            "Ultralytics' text files give coordinates as shares of the image, and the image "
            f"{labels.image_names[image]} was not found. Pass --images with its folder."
        )
    return image_size(labels.image_paths[image])


def _truth(labels: Annotations, detections: Detections, images: np.ndarray) -> Truth:
    rows = np.flatnonzero(images[labels.image])
    box = from_corners(labels.corners[rows], detections.box.shape[1])
    return Truth(labels.image[rows], labels.label[rows], box, labels.ignored[rows], rows)


def _name_classes(
    saved: SavedDetections,
    detections: Detections,
    labels: Annotations,
    place: np.ndarray,
    declared: Declared,
    stated: Sequence[str],
) -> tuple[Annotations, np.ndarray]:
    """The labels under the model's classes, and the class of each of the file's numbers."""
    if saved.names is not None:
        classes = stated or naming.classes_by_name(saved, labels)
        names = [saved.names[number] for number in np.unique(saved.label)]
        label = np.array([class_index(name, classes, lambda _: saved.source) for name in names])
        return naming.with_classes(labels, classes), label
    classes = stated or naming.classes_by_truth(saved, labels, place) or declared.classes
    if not classes and all(map(str.isdecimal, labels.classes)):
        last = max(
            *map(int, labels.classes), saved.label.max() - (FROM_ZERO not in saved.numberings)
        )
        classes = list(map(str, range(min(last, MAX_CLASSES) + 1)))
    if not classes and len(labels.classes) == 1 and not detections.label.any():
        return labels, np.zeros(1, int)
    if not classes:
        every = len(labels.split)
        raise naming.ask_for_classes(saved, labels.classes, _agreement(detections, labels, every))
    labels = naming.with_classes(labels, classes)
    agreement = _agreement(detections, labels, SAMPLED_IMAGES)
    label = naming.classes_of_numbers(saved, classes, declared.categories, agreement, bool(stated))
    return labels, label


def _sampled_matching(detections: Detections, labels: Annotations, images: int) -> Matching:
    sampled = np.zeros(len(labels.split), bool)
    evaluated = np.flatnonzero(labels.split == "val")
    sampled[evaluated[:: -(-len(evaluated) // images)]] = True
    rows = np.flatnonzero(sampled[detections.image])
    sample = Detections(*(column[rows] for column in vars(detections).values()))
    return match_boxes(sample, _truth(labels, detections, sampled), len(labels.classes))


def _agreement(detections: Detections, labels: Annotations, images: int) -> np.ndarray:
    """(numbers, C) the objects of each class whose best detection has each number."""
    matching = _sampled_matching(detections, labels, images)
    found = np.flatnonzero(matching.first_choice >= 0)
    table = np.zeros((detections.label.max() + 1, len(labels.classes)), int)
    number = matching.detections.label[matching.first_choice[found]]
    np.add.at(table, (number, matching.truth.label[found]), 1)
    return table


def _require_right_order(detections: Detections, labels: Annotations, source: str) -> None:
    """In the right order, an image's best detection nearly always lies on one of its objects."""
    matching = _sampled_matching(detections, labels, SAMPLED_IMAGES)
    image = matching.detections.image[matching.ranked]
    best = matching.ranked[
        is_first(image, len(labels.split)) & np.isin(image, matching.truth.image)
    ]
    right = (np.maximum(matching.own.iou, matching.rival.iou)[best] >= 0.5).sum()
    if right < len(best) / 2:
        raise A2E2Error(
            f"The images do not seem to be in the order of {source}: the best detection lies on an "
            f"object in {right} of {len(best)} images. Pass --image-list in the order of the run, "
            "or the Task1 files that --format-only writes."
        )
