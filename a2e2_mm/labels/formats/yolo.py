"""YOLO text: a class number, then corners, a polygon or a plain box, as shares of the image."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Sequence

import yaml

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels import shapes
from a2e2_mm.labels.annotations import Box, LabelledImage, rotated_corners
from a2e2_mm.labels.changes import Change, written
from a2e2_mm.labels.formats.lines import edited, fields_of, is_box_line
from a2e2_mm.labels.images import image_size, images_in, yolo_image_folder
from a2e2_mm.labels.names import as_spelled_in
from a2e2_mm.labels.text import is_number, number, read_bytes, read_text, stem

LARGEST_SHARE = 2  # A corner may lie outside the image.
NAME_LISTS = ("classes.txt", "obj.names", "_darknet.labels")
LAYOUT = (
    "The layout expected is 'class x1 y1 x2 y2 x3 y3 x4 y4', a polygon with more points, or "
    "'class x y width height', as shares of the image's width and height."
)


def recognises(lines: Sequence[str]) -> bool:
    rows = [
        [float(field.replace(",", ".")) for field in fields]
        for fields in (fields_of(line, 5) for line in lines)
        if len(fields) >= 5 and all(map(is_number, fields))
    ]
    if any(row[0].is_integer() and not _in_pixels(row[1:5]) and _is_share(row) for row in rows):
        return True
    # In pixels, a line looks like DOTA's with a number for its class. Only one reading is a box.
    rows = [row for row in rows if len(row) == 9 or (len(row) == 11 and row[1:3] == row[9:])]
    class_first = sum(_skew(row[1:9]) for row in rows)
    return class_first < sum(_skew(row[:8]) for row in rows) and rows[0][0].is_integer()


def _is_share(row: list[float]) -> bool:
    """The last number may be an angle, which the reader then refuses by name."""
    return all(abs(value) < LARGEST_SHARE for value in row[1:-1])


def _in_pixels(values: Sequence[float]) -> bool:
    return sum(abs(value) >= LARGEST_SHARE for value in values) >= 3


def _skew(corners: Sequence[float]) -> float:
    """Zero for a parallelogram, whose diagonals share their middle."""
    x1, y1, x2, y2, x3, y3, x4, y4 = corners
    return abs(x1 + x3 - x2 - x4) + abs(y1 + y3 - y2 - y4)


class Folder:
    """The class names and the images that the label files of one folder share."""

    def __init__(self, folder: str, image_folder: Path | None = None) -> None:
        self.path = Path(folder).absolute()
        if "labels" not in self.path.parts or ".." in self.path.parts:
            self.path = self.path.resolve()
        self.image_folder = image_folder or yolo_image_folder(self.path)
        self.paired = {**images_in(self.path), **images_in(yolo_image_folder(self.path))}
        self.images = {**self.paired, **(images_in(image_folder) if image_folder else {})}
        self.names = class_names(self.path)

    def read(self, path: str) -> Iterator[LabelledImage]:
        """A file that does not exist is that of a background image."""
        lines = read_text(path).splitlines() if Path(path).exists() else []
        boxes: list[Box] = []
        size = None
        for line_number, line in enumerate(lines, 1):
            if is_box_line(fields := fields_of(line, 5), first=not boxes):
                size = size or self._size(path)
                boxes.append(self._box(fields, size, f"{path}, line {line_number}", line_number))
        yield LabelledImage(stem(path), path, boxes, path=self.images.get(stem(path), ""))

    def background_files(self, folder: str) -> list[str]:
        """The label files that YOLO lets a set leave out, for images with no object.

        Only YOLO's own image folder counts, since any other may hold several splits.
        """
        labelled = {path.stem for path in self.path.iterdir() if path.suffix.lower() == ".txt"}
        return [str(Path(folder, f"{name}.txt")) for name in self.paired if name not in labelled]

    def edit(self, path: str, changes: Sequence[Change]) -> bytes:
        (image,) = self.read(path)
        text = read_bytes(path).decode() if Path(path).exists() else ""
        box_lines = [box[-1] for box in image.boxes]
        first = fields_of(text.splitlines()[box_lines[0] - 1], 5) if box_lines else []
        numbers = {name: str(index) for index, name in self.names.items()}

        def new_fields(change: Change, old: list[str]) -> list[str]:
            name = as_spelled_in(change.name, numbers)
            if name not in numbers and (numbers or not name.isdigit()):
                raise A2E2Error(f"{path}: {name!r} is not among the names of this YOLO set.")
            if change.corners is None:
                return [numbers.get(name, name), *old[1:]]
            values = self._values(path, change.corners, like=(old or first)[1:])
            return [numbers.get(name, name), *(written(value, 6) for value in values)]

        return edited(text, changes, box_lines, new_fields)

    def _values(self, path: str, corners: Sequence[float], like: list[str]) -> Sequence[float]:
        if _in_pixels([number(field, path) for field in like]):
            return corners
        if len(like) in (0, 4) and shapes.is_upright_box(corners) and self._holds_plain_boxes(like):
            left, top, right, bottom = shapes.bounds(corners)
            corners = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        return [value / side for value, side in zip(corners, self._size(path) * 4)]

    def _holds_plain_boxes(self, like: list[str]) -> bool:
        """A file with no box yet follows the first one in the folder that has."""
        lines = (
            line for path in self.path.glob("*.txt") for line in read_text(str(path)).split("\n")
        )
        rows = (fields for line in lines if is_box_line(fields := fields_of(line, 5), first=True))
        return len(like or next(rows, [])[1:]) == 4

    def _size(self, path: str) -> tuple[int, int]:
        if stem(path) not in self.images:
            raise A2E2Error(
                f"{path}: YOLO coordinates need the image's size, and there is no image of this "
                f"name in {self.image_folder}."
            )
        return image_size(self.images[stem(path)])

    def _box(self, fields: list[str], size: tuple[int, int], place: str, line: int) -> Box:
        if len(fields) < 5 or len(fields) % 2 == 0:
            hint = " An angle or a score at the end is not read." * (len(fields) in (6, 10))
            raise A2E2Error(f"{place}: the line has {len(fields)} fields.{hint} {LAYOUT}")
        index, *values = (number(field, place) for field in fields)
        if index != int(index) or (self.names and index not in self.names):
            raise A2E2Error(f"{place}: unknown class number {fields[0]}.")
        if len(values) == 4 or not _in_pixels(values):
            if max(map(abs, values)) >= LARGEST_SHARE:
                raise A2E2Error(f"{place}: {max(values, key=abs):g} is no share. {LAYOUT}")
            values = [share * side for share, side in zip(values, size * len(values))]
        corners = rotated_corners(*values, angle=0) if len(values) == 4 else values  # type: ignore[misc]
        name = self.names.get(int(index), str(int(index)))
        return Box(name, shapes.box_around(corners), 0, line)


def class_names(folder: Path) -> dict[int, str]:
    """From the nearest data YAML or list of names. Without one, the numbers are the names."""
    for parent in (folder, *list(folder.parents)[:2]):
        for path in sorted(parent.glob("*.y*ml")):
            try:
                content = yaml.safe_load(read_text(str(path)))
            except yaml.YAMLError as error:
                raise A2E2Error(f"{path}: broken YAML: {error}") from None
            if isinstance(content, dict) and (names := content.get("names")):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(index): str(name) for index, name in pairs}
        for listing in filter(Path.exists, (parent / name for name in NAME_LISTS)):
            lines = map(str.strip, read_text(str(listing)).splitlines())
            return dict(enumerate(filter(None, lines)))
    return {}
