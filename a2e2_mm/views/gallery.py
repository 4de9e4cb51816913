"""Choose the objects that a page has room for, and give them as the data that its script draws.

An object is a label, a found box, or a pair of the two. Many groups can hold one object.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Mapping, NamedTuple

import numpy as np

from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.evidence.records import Detections
from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.measure.geometry.axes import is_upright
from a2e2_mm.views.csv_view import ISSUE_COLUMNS, issue_row
from a2e2_mm.views.formatting import number
from a2e2_mm.views.groups import Group
from a2e2_mm.views.html import data_uri
from a2e2_mm.views.pictures import Picture, cut_pictures

MAX_MEMBERS = 3000  # Of one group.
MAX_LISTED = 8000
MAX_PICTURED = 2500
MAX_IMAGES = 1000  # Decoding them is most of the cost.
MAX_PICTURE_BYTES = 15_000_000
BYTES_PER_NEIGHBOUR = 45


class _Found(NamedTuple):
    """The detections, and then the suggestions of the label issues."""

    image: np.ndarray
    label: np.ndarray
    score: np.ndarray
    corners: np.ndarray
    first_issue: int


class Gallery:
    """``problems`` gives the reason for each image that was wanted and has no picture."""

    def __init__(self, diagnosis: Diagnosis, groups: Mapping[str, Group]) -> None:
        self._diagnosis, self._groups = diagnosis, groups
        self._labels = labels = diagnosis.measurements.evidence.annotations
        self._boxes = _found_boxes(diagnosis)

        # One entry for each member of each group.
        sizes = [min(len(group.row), MAX_MEMBERS) for group in groups.values()]
        self._group = np.repeat(np.arange(len(groups)), sizes)
        members = [np.column_stack([g.row, g.found])[:MAX_MEMBERS] for g in groups.values()]
        row, found = np.concatenate([np.zeros((0, 2), int), *members]).T
        key = row * (len(self._boxes.image) + 1) + found
        _, first, self._object = np.unique(key, return_index=True, return_inverse=True)

        # One entry for each object.
        self._row, self._found = row[first], found[first]
        self._image = np.where(
            self._row >= 0,
            np.append(labels.image, -1)[self._row],
            np.append(self._boxes.image, -1)[self._found],
        )
        self.problems: dict[int, str] = {}
        self._pictures: list[dict[str, Any]] = []
        self._picture = np.full(len(first), -1)
        wanted = self._wanted_pictures()
        self._cut(wanted)
        listed = self._in_turn(np.ones(len(row), bool), with_limits=False)[:MAX_LISTED]
        self._listed = np.union1d(listed, wanted)

    def _in_turn(self, usable: np.ndarray, with_limits: bool = True) -> np.ndarray:
        """Objects by priority. The groups take turns, each as often as its weight says."""
        group, objects = self._group[usable], self._object[usable]
        rank = np.arange(len(group)) - np.searchsorted(group, group)
        weight, limit, size = np.reshape(
            [(g.weight, g.pictures, len(g.row)) for g in self._groups.values()], (-1, 3)
        )[group].T
        order = np.lexsort((-size, (rank + 1) / weight))
        return _distinct(objects[order[(rank < limit)[order] | (not with_limits)]])

    def _wanted_pictures(self) -> np.ndarray:
        first_choices = self._in_turn(np.ones(len(self._object), bool))
        images = _distinct(self._image[first_choices])[:MAX_IMAGES]
        return self._in_turn(np.isin(self._image, images)[self._object])[:MAX_PICTURED]

    def _cut(self, wanted: np.ndarray) -> None:
        of_image = defaultdict(list)
        for index, image in zip(wanted.tolist(), self._image[wanted].tolist()):
            of_image[image].append(index)
        bounds = {image: np.array(list(map(self._bounds, own))) for image, own in of_image.items()}
        cuts = cut_pictures(self._labels.image_paths, bounds)
        self.problems = {image: cut.problem for image, cut in cuts.items() if cut.problem}
        made = {i: p for image, cut in cuts.items() for i, p in zip(of_image[image], cut.pictures)}

        numbers: dict[tuple[int, Any], int] = {}
        whole, used = np.full(len(self._labels.image_paths), -1), 0
        for index in filter(made.__contains__, wanted.tolist()):
            image = int(self._image[index])
            key = image, made[index].window
            if key not in numbers and used < MAX_PICTURE_BYTES:
                numbers[key] = len(self._pictures)
                self._pictures.append(entry := self._picture_entry(image, made[index]))
                used += len(entry["uri"]) + BYTES_PER_NEIGHBOUR * len(entry["labels"])
            self._picture[index] = numbers.get(key, -1)
            if cuts[image].is_whole:
                whole[image] = self._picture[index]
        self._picture = np.maximum(self._picture, whole[self._image])

    def _bounds(self, index: int) -> np.ndarray:
        row, found = self._row[index], self._found[index]
        points = np.concatenate(
            [self._labels.corners[row : row + 1], self._boxes.corners[found : found + 1]]
        )
        return np.append(points.min(axis=(0, 1)), points.max(axis=(0, 1)))

    def _picture_entry(self, image: int, picture: Picture) -> dict[str, Any]:
        own = slice(*np.searchsorted(self._labels.image, (image, image + 1)))
        corners, (x, y, width, height) = self._labels.corners[own], picture.window
        inside = (corners.max(axis=1) > (x, y)) & (corners.min(axis=1) < (x + width, y + height))
        inside = inside.all(axis=1)
        labels = zip(self._labels.label[own][inside].tolist(), _points(corners[inside]))
        return {
            "uri": data_uri(picture.jpeg, "image/jpeg"),
            "window": picture.window,
            "labels": [[label, *points] for label, points in labels],
        }

    def data(self) -> dict[str, Any]:
        sizes, labels = self._diagnosis.measurements.sizes, self._labels
        number_of = np.full(len(self._row), -1)
        number_of[self._listed] = np.arange(len(self._listed))
        shown = number_of[self._object] >= 0
        ends = np.searchsorted(self._group[shown], np.arange(1, len(self._groups)))
        ids = np.split(number_of[self._object[shown]], ends)
        images = {
            image: {
                "name": labels.image_names[image],
                "path": labels.image_paths[image],
                "labelFile": labels.label_files[image],
                "split": labels.split[image],
                **({"problem": self.problems[image]} if image in self.problems else {}),
            }
            for image in np.unique(self._image[self._listed]).tolist()
        }
        return {
            "classes": labels.classes,
            "bodyEdge": sizes.body_edge if sizes.axes == "body-wing" else None,
            "upright": bool(is_upright(labels.corners[:MAX_LISTED])),
            "issueColumns": ISSUE_COLUMNS,
            "images": images,
            "pictures": self._pictures,
            "objects": self._object_entries(),
            "groups": {
                key: _group_entry(g, own) for (key, g), own in zip(self._groups.items(), ids)
            },
        }

    def _object_entries(self) -> list[dict[str, Any]]:
        measurements, labels, boxes = self._diagnosis.measurements, self._labels, self._boxes
        sizes = measurements.sizes
        measured = np.full(len(labels.label), -1)
        measured[sizes.row] = np.arange(len(sizes.row))
        entries = []
        columns = (self._image, self._row, self._found, self._picture)
        for image, row, found, picture in zip(*(part[self._listed].tolist() for part in columns)):
            entry: dict[str, Any] = {"image": image}
            if row >= 0:
                entry.update(label=int(labels.label[row]), line=int(labels.line[row]))
            if found >= 0:
                entry.update(
                    found=int(boxes.label[found]), score=round(float(boxes.score[found]), 3)
                )
            if found >= boxes.first_issue:
                entry["issue"] = issue_row(self._diagnosis.label_issues[found - boxes.first_issue])
            if picture >= 0:
                entry["picture"] = picture
                if found >= 0:
                    (entry["foundBox"],) = _points(boxes.corners[found])
                if row >= 0:
                    (entry["box"],) = _points(labels.corners[row])
                if row >= 0 and (at := measured[measurements.first_sighting[row]]) >= 0:
                    first, second = map(number, sizes.sides[at].tolist())
                    entry.update(size=f"{first} × {second} {sizes.unit}", pixel=sizes.pixel[at])
            entries.append(entry)
        return entries


def _found_boxes(diagnosis: Diagnosis) -> _Found:
    detections, issues = diagnosis.measurements.evidence.detections, diagnosis.label_issues
    if detections is None:
        none = np.zeros(0, int)
        detections = Detections(none, none, np.zeros((0, 8)), none, none)
    label_of = {name: label for label, name in enumerate(diagnosis.measurements.classes)}
    suggested = np.reshape([issue.corners for issue in issues], (-1, 4, 2))
    return _Found(
        image=np.append(detections.image, np.array([i.image_index for i in issues], int)),
        label=np.append(detections.label, np.array([label_of[i.suggested] for i in issues], int)),
        score=np.append(detections.score, [issue.score for issue in issues]),
        corners=np.concatenate([to_corners(detections.box), suggested]),
        first_issue=len(detections.score),
    )


def _group_entry(group: Group, ids: np.ndarray) -> dict[str, Any]:
    return {
        "title": group.title,
        "total": len(group.row),
        "ids": ids,
        "order": group.order,
        "file": group.file,
        "beside": group.beside,
    }


def _distinct(values: np.ndarray) -> np.ndarray:
    """Each value where it first appears."""
    return values[np.sort(np.unique(values, return_index=True)[1])]


def _points(corners: np.ndarray) -> list[list[float]]:
    return corners.reshape(-1, 8).astype(float).round(1).tolist()
