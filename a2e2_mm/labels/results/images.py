"""Pair the images of saved detections with labelled ones, or say why that cannot be done."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, Mapping, Sequence

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.patches import PATCH_NAME
from a2e2_mm.labels.results.saved import SavedDetections
from a2e2_mm.labels.text import read_text

# With more of the labelled images than this lacking any detection, they were probably not run.
MOST_WITHOUT_DETECTIONS = 1 / 3
FEW_IMAGES = 5
IMAGE_COLUMNS = ("image_names", "image_paths", "label_files", "gsd", "split")
OBJECT_COLUMNS = ("label", "corners", "ignored", "line", "crowd")


def pair_images(
    saved: SavedDetections,
    labels: Annotations,
    coco_ids: Mapping[Any, str],
    image_list: Path | None,
) -> tuple[Annotations, np.ndarray]:
    """The labels without the "val" images that were not run, and the place of each saved image."""
    listed = None if image_list is None else _read_list(image_list)
    evaluated = labels.split == "val"
    known = Counter(labels.image_names[evaluated].tolist())
    if saved.by_order:
        names = _names_by_order(saved, list(coco_ids.values()) if listed is None else listed)
    else:
        names = _names_by_key(saved.images, known, coco_ids)
    _require_labels(names, known, saved.source)
    if saved.every_image and len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise A2E2Error(f"{saved.source} has the image {twice} twice, so it would count twice.")

    run = set(names)
    if listed is not None:
        _require_labels(listed, known, str(image_list))
        if unlisted := run - set(listed):
            raise A2E2Error(f"{image_list} lacks {min(unlisted)}, which {saved.source} has.")
        run = set(listed)
    elif not saved.every_image:
        has_objects = np.bincount(labels.image, minlength=len(evaluated)) > 0
        _require_all_were_run(
            labels.image_names[evaluated & has_objects].tolist(), run, saved.source
        )
        run = set(known)
    labels = _only(labels, ~evaluated | [name in run for name in labels.image_names.tolist()])
    # Training images come first, so an evaluated image of the same name takes the place.
    place = {name: position for position, name in enumerate(labels.image_names.tolist())}
    return labels, np.array([place[name] for name in names])


def _only(labels: Annotations, kept: np.ndarray) -> Annotations:
    """The images marked in ``kept``, with their objects."""
    if kept.all():
        return labels
    rows = kept[labels.image]
    columns = {name: getattr(labels, name)[kept] for name in IMAGE_COLUMNS}
    columns.update({name: getattr(labels, name)[rows] for name in OBJECT_COLUMNS})
    return replace(labels, image=(kept.cumsum() - 1)[labels.image[rows]], **columns)


def _read_list(path: Path) -> list[str]:
    lines = (line.strip().strip('"') for line in read_text(str(path)).splitlines())
    return [image_name(line) for line in lines if line]


def _names_by_order(saved: SavedDetections, order: list[str]) -> list[str]:
    if not order:
        raise A2E2Error(
            f"{saved.source} names no image: MMRotate 0.x keeps only their order, which is that of "
            "the label files on the disk where it ran. Run `ls -U ANNFILES > order.txt` there, and "
            "pass --image-list order.txt. Or pass the Task1 files that --format-only writes."
        )
    if len(order) != len(saved.images):
        raise A2E2Error(
            f"{saved.source} has results for {len(saved.images)} images, and {len(order)} are "
            "listed. Pass --image-list with those that were run, in order. With filter_empty_gt, "
            "MMRotate 0.x leaves out the images whose label file is empty."
        )
    return order


def _names_by_key(
    keys: Sequence[str | int], known: Mapping[str, int], coco_ids: Mapping[Any, str]
) -> list[str]:
    """A whole number is an id in COCO labels, or a name that Ultralytics has read as a number."""
    if all(key in coco_ids for key in keys):
        return [coco_ids[key] for key in keys]
    numeric: dict[int, list[str]] = {}
    for name in filter(str.isdecimal, known):
        numeric.setdefault(int(name), []).append(name)

    def name_of(key: str | int) -> str:
        name = str(key) if str(key) in known else image_name(str(key))
        alike = numeric.get(int(name), []) if name.isdecimal() else []
        if len(alike) > 1 and isinstance(key, int):
            raise A2E2Error(f"The image {key} in the results may be {' or '.join(alike)}.")
        return alike[0] if len(alike) == 1 else name

    return list(map(name_of, keys))


def _require_labels(names: Sequence[str], known: Mapping[str, int], source: str) -> None:
    if twice := [name for name in names if known.get(name, 0) > 1]:
        raise A2E2Error(f"The image {twice[0]} has two sets of labels. Pass those of one split.")
    unknown = [name for name in names if name not in known]
    if not unknown:
        return
    name, example = unknown[0], next(iter(known))
    if bool(PATCH_NAME.fullmatch(name)) != bool(PATCH_NAME.fullmatch(example)):
        patches, scenes = "patches", "whole scenes"
        ours, theirs = (patches, scenes) if PATCH_NAME.fullmatch(name) else (scenes, patches)
        raise A2E2Error(
            f"{source} is of {ours}, such as {name}, and the labels are of {theirs}, such as "
            f"{example}. Pass the labels of the {ours}, or results on the {theirs}."
        )
    hint = " Results with numbers for images need the COCO file that they were made with."
    raise A2E2Error(
        f"{len(unknown)} of the {len(names)} images in {source} have no labels, such as {name}. "
        f"The labels are of images such as {example}. Pass the labels of the split that was run. "
        "An image with no object needs an empty label file."
        + hint
        * (name.isdecimal() and not example.isdecimal())
    )


def _require_all_were_run(with_objects: list[str], detected: set[str], source: str) -> None:
    absent = [name for name in with_objects if name not in detected]
    if len(absent) >= max(FEW_IMAGES, MOST_WITHOUT_DETECTIONS * len(with_objects)):
        raise A2E2Error(
            f"{source} has no detection on {len(absent)} of the {len(with_objects)} images with "
            f"objects, such as {absent[0]}. If those were not run, they must not count as missed. "
            "Pass the labels of one split only, or --image-list with the images that were run."
        )
