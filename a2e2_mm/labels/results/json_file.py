"""Detections as a JSON list: COCO results, MMRotate's ``.bbox.json`` and Ultralytics' file."""

from __future__ import annotations

import contextlib
from itertools import chain
from typing import Any, Tuple, Union

import msgspec
import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.images import image_name
from a2e2_mm.labels.results.saved import (
    CATEGORY_ID,
    FROM_ONE,
    FROM_ZERO,
    SavedDetections,
    numbered,
)
from a2e2_mm.labels.text import read_json, read_text

# msgspec evaluates these annotations, so they are spelled as Python 3.8 needs.
Key = Union[int, str]
Numbers = Tuple[float, ...]


class Result(msgspec.Struct, gc=False):
    image_id: Key
    category_id: float
    score: float
    bbox: Numbers = ()  # x y w h from the top left, or MMRotate's five or eight numbers
    rbox: Numbers = ()  # Ultralytics' oriented box
    file_name: str = ""


def read(path: str) -> SavedDetections:
    results = _decode(path, Tuple[Result, ...], "a list of detections")
    if not results:
        raise A2E2Error(f"There is no detection in {path}.")

    boxes = [result.rbox or result.bbox for result in results]
    widths = set(map(len, boxes))
    if len(widths) > 1 or not widths <= {4, 5, 8}:
        given = " and ".join(map(str, sorted(widths)))
        raise A2E2Error(f"{path}: every bbox must have 4, 5 or 8 numbers alike, not {given}.")
    box = np.fromiter(chain.from_iterable(boxes), float).reshape(len(boxes), -1)
    if widths == {4}:
        box[:, 2:] += box[:, :2]
    label = np.array([result.category_id for result in results]).clip(-1, 2**53)
    if not (label % 1 == 0).all():
        raise A2E2Error(f"{path}: a category_id is not a whole number.")
    images, image = numbered([result.file_name or result.image_id for result in results])

    first = results[0]
    from_mmrotate = widths != {4} and not first.rbox
    if from_mmrotate:
        numberings = [FROM_ZERO, CATEGORY_ID]
    else:
        # Ultralytics counted from 0 in its earlier releases, which wrote no file name.
        numberings = [FROM_ONE, FROM_ZERO] if first.rbox else [CATEGORY_ID, FROM_ONE, FROM_ZERO]
    return SavedDetections(
        source=path,
        ap_rule="11-point" if from_mmrotate else "coco",
        images=[image_name(key) if isinstance(key, str) else key for key in images],
        image=image,
        label=label.astype(np.int64),
        box=box,
        score=np.array([result.score for result in results]),
        numberings=[FROM_ONE] if first.rbox and first.file_name else numberings,
    )


class _Image(msgspec.Struct):
    id: Key
    file_name: str


class _Category(msgspec.Struct):
    id: Key
    name: Key


class _Ids(msgspec.Struct):
    images: Tuple[_Image, ...]  # noqa: UP006
    categories: Tuple[_Category, ...]  # noqa: UP006


def coco_ids(path: str) -> tuple[dict[Key, str], dict[Key, str]]:
    """The names behind the image ids and the category ids of COCO labels, in the file's order."""
    ids = _decode(path, _Ids, "a COCO file")
    images = {image.id: image_name(image.file_name) for image in ids.images}
    return images, {category.id: str(category.name) for category in ids.categories}


def _decode(path: str, layout: Any, what: str) -> Any:
    text = read_text(path)
    try:
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(text, type=layout, strict=False)
        # Python's slower parser names the line of a fault, and takes the NaN that Python writes.
        return msgspec.convert(read_json(path), layout, strict=False)
    except msgspec.ValidationError as error:
        swapped = layout is not _Ids and '"annotations"' in text
        hint = " If these are labels, they come first." * swapped
        raise A2E2Error(f"{path} is not {what}: {error}.{hint}") from None
