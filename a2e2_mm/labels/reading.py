"""Read label files of any format into images with boxes."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Iterable, Iterator, Sequence

import numpy as np
from scipy.spatial import cKDTree

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import (
    MAX_BOXES,
    Annotations,
    LabelledImage,
    collect,
    require_few_enough,
)
from a2e2_mm.labels.finding import FORMATS, LabelSet, find_labels
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.shapes import bounds
from a2e2_mm.labels.text import read_bytes, read_text

LEAST_BYTES_A_BOX = 10


def read_labels(
    paths: Iterable[str | Path],
    label_format: str | None = None,
    classes: Sequence[str] | None = None,
) -> Annotations:
    """Read label files, and folders of them at any depth. A file named twice is read once."""
    labels = collect(labelled_images(paths, label_format), classes)
    if labels.unread and not len(labels.label):
        raise A2E2Error(f"No box could be read. {labels.unread[0]}.")
    return labels


def labelled_images(
    paths: Iterable[str | Path], label_format: str | None, image_folder: Path | None = None
) -> Iterator[LabelledImage]:
    """The first image also names the files that are not read.

    YOLO needs the images. ``image_folder`` says where they are, if not in YOLO's usual place.
    """
    found = find_labels(paths, label_format)
    _refuse_too_many(found.sets)
    unread = found.unread
    source: dict[str, LabelSet] = {}
    for labels in found.sets:
        for image in images_of(labels, image_folder):
            # Otherwise an image would count twice, and perhaps once with upright boxes.
            if (first := source.setdefault(image.name, labels)).format != labels.format:
                raise A2E2Error(
                    f"The image {image.name} has labels in several formats: {first.format} in "
                    f"{first.folder}; {labels.format} in {labels.folder}. Name one folder, or a "
                    "format."
                )
            yield image._replace(unread=[*unread, *image.unread]) if unread else image
            unread = []


def images_of(labels: LabelSet, image_folder: Path | None = None) -> Iterator[LabelledImage]:
    reader = FORMATS[labels.format].open(labels.folder, image_folder)
    has_backgrounds = labels.format == "yolo" and labels.whole_folder
    for file in labels.files + (reader.background_files(labels.folder) if has_backgrounds else []):
        yield from reader.read(file)


def _refuse_too_many(sets: list[LabelSet]) -> None:
    """Counting takes a second, where reading up to the limit would take minutes and gigabytes."""
    files = [(file, FORMATS[labels.format].each_box) for labels in sets for file in labels.files]
    size = sum(os.stat(file).st_size for file, _ in files)  # noqa: PTH116  Slow in bulk.
    if size > MAX_BOXES * LEAST_BYTES_A_BOX:
        boxes = 0
        for file, marks in files:
            content = read_bytes(file)
            boxes += sum(map(content.count, marks)) if marks else _box_lines(content)
            require_few_enough(boxes)


def _box_lines(content: bytes) -> int:
    """The lines of a text file, less the empty ones and DOTA's headers."""
    empty = content.count(b"\n\n") + content.count(b"\n\r\n")
    return (content.count(b"\n") or content.count(b"\r")) - empty - content[:200].count(b":")


def listed_images(images: Iterable[LabelledImage], list_file: str) -> Iterator[LabelledImage]:
    """Those named in a text file, one on each line, as in MAR20's and DIOR's ImageSets."""
    waiting = {image_name(line.strip()) for line in read_text(list_file).splitlines()} - {""}
    for image in images:
        if image.name in waiting:
            waiting.remove(image.name)
            yield image
    if waiting:
        raise A2E2Error(
            f"{list_file} lists {len(waiting)} images with no labels, such as {min(waiting)}."
        )


def with_lines(images: Iterable[LabelledImage]) -> Iterator[LabelledImage]:
    """Find the place of each box in its XML or JSON file, which MMRotate's own readers drop.

    A box takes the line of the nearest one in the file. An image that is not there loses its file.
    """
    files: dict[str, dict[str, LabelledImage]] = {}
    for image in images:
        if not image.label_file.lower().endswith((".xml", ".json")) or not image.boxes:
            yield image
            continue
        if image.label_file not in files:
            files[image.label_file] = {}
            with suppress(A2E2Error, OSError):
                read = labelled_images([image.label_file], None)
                files[image.label_file] = {other.name: other for other in read}
        stored = files[image.label_file].get(image.name)
        if stored is None or not stored.boxes:
            yield image._replace(label_file="")
            continue
        ours, theirs = (np.array([bounds(box[1]) for box in it.boxes]) for it in (stored, image))
        nearest = cKDTree(np.nan_to_num(ours)).query(np.nan_to_num(theirs))[1]
        lines = (stored.boxes[index][3] for index in nearest)
        yield image._replace(boxes=[(*box[:3], line) for box, line in zip(image.boxes, lines)])
