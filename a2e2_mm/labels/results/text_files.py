"""Detections as text: DOTA's file for each class, and Ultralytics' file for each image."""

from __future__ import annotations

import contextlib
import re
from typing import Iterable, Iterator

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.formats.lines import fields_of
from a2e2_mm.labels.results.saved import SavedDetections, check_count, numbered
from a2e2_mm.labels.text import is_number, number, stem

TASK_FILE = re.compile(r"task([12])_(.+)", re.IGNORECASE)
TASK_LAYOUTS = {9: "an image, a score and eight coordinates", 5: "an image, a score and a box"}
YOLO_LAYOUTS = {9: "a class, eight coordinates and a score", 5: "a class, a box and a score"}


def read_tasks(source: str, files: Iterable[tuple[str, str]]) -> SavedDetections:
    """From (path, text) pairs. Task 1 is ``image score x1 y1 ... x4 y4``, and task 2 is upright."""
    names, keys, tables = [], [], []
    for path, text in files:
        task = TASK_FILE.fullmatch(stem(path))
        assert task is not None
        width = 9 if task[1] == "1" else 5
        images, table = _table(path, text, width, TASK_LAYOUTS[width])
        names.append(task[2])
        keys += images
        tables.append(table)
        check_count(len(keys), source)
    found, image = numbered(keys)
    label, table = np.repeat(range(len(names)), list(map(len, tables))), np.concatenate(tables)
    return SavedDetections(
        source, "11-point", found, image, label, table[:, 1:], table[:, 0], names=names
    )


def read_yolo(source: str, files: Iterable[tuple[str, str]]) -> SavedDetections:
    """``class x1 y1 ... x4 y4 score`` or ``class x y w h score``, as shares of the image."""
    images, tables, width = [], [], 0
    labels: list[float] = []
    for path, text in files:
        width = width or _yolo_width(path, text)
        classes, table = _table(path, text, width or 9, YOLO_LAYOUTS[width or 9])
        known = {name: number(name, f"{path}, first column") for name in set(classes)}
        if not all(value.is_integer() for value in known.values()):
            raise A2E2Error(f"{path}: the first column must be a whole class number.")
        images.append(stem(path))
        labels += map(known.__getitem__, classes)
        tables.append(table)
        check_count(len(labels), source)
    image = np.repeat(range(len(images)), list(map(len, tables)))
    table = np.concatenate([table.reshape(-1, width or 9) for table in tables])
    box = table[:, :-1]
    if width == 5:
        box = np.hstack([box[:, :2] - box[:, 2:] / 2, box[:, :2] + box[:, 2:] / 2])
    label = np.clip(labels, -1, 2**31).astype(int)
    return SavedDetections(source, "coco", images, image, label, box, table[:, -1], relative=True)


def _yolo_width(path: str, text: str) -> int:
    """How many numbers follow the class, or 0 for a file with no detection."""
    for _, fields in _rows(text.splitlines(), 5):
        if len(fields) in (5, 9) and all(map(is_number, fields)):
            raise A2E2Error(
                f"{path} has no scores. Run Ultralytics with save_conf=True. If these are labels, "
                "they come first: a2e2 evaluate LABELS RESULTS."
            )
        return 5 if len(fields) == 6 else 9
    return 0


def _table(path: str, text: str, width: int, layout: str) -> tuple[list[str], np.ndarray]:
    """Each line's first field, and the ``width`` numbers that follow it."""
    lines = text.splitlines()
    if text.strip() and '"' not in text:
        # Nearly every file is as its program wrote it, and there may be millions of lines.
        with contextlib.suppress(ValueError):
            rows = np.loadtxt(lines, [("key", object), ("numbers", float, width)], ndmin=1)
            if np.isfinite(rows["numbers"]).all():
                return rows["key"].tolist(), rows["numbers"]
    keys, numbers = [], []
    for line_number, fields in _rows(lines, width + 1):
        place = f"{path}, line {line_number}"
        # An image's name may hold spaces.
        if len(fields) <= width or (len(fields) > width + 1 and is_number(fields[0])):
            raise A2E2Error(f"{place}: the line has {len(fields)} fields, not {layout}.")
        keys.append(" ".join(fields[:-width]))
        numbers.append([number(field, place) for field in fields[-width:]])
    return keys, np.reshape(numbers, (-1, width))


def _rows(lines: list[str], least: int) -> Iterator[tuple[int, list[str]]]:
    """Numbered rows of fields, without empty rows, comments, and titles above the first box."""
    started = False
    for line_number, line in enumerate(lines, 1):
        fields = fields_of(line, least)
        if fields and not fields[0].startswith("#"):
            started = started or sum(map(is_number, fields)) >= 4
            if started:
                yield line_number, fields
