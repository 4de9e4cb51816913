"""YOLO-OBB: ``class x1 y1 ... x4 y4``, as shares of the image's width and height."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, Sequence

import yaml
from PIL import Image

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Box, LabelledImage
from a2e2_mm.labels.formats.dota import is_box_line
from a2e2_mm.labels.images import images_in
from a2e2_mm.labels.text import is_number, number, read_text, split_fields, stem

EXIF_ORIENTATION = 0x0112
QUARTER_TURNS = (5, 6, 7, 8)


def recognises(path: str) -> bool:
    rows = (split_fields(line, 9) for line in read_text(path).splitlines()[:20])
    return any(
        len(fields) == 9
        and all(map(is_number, fields))
        and all(abs(number(field, path)) < 2 for field in fields[1:])
        for fields in rows
    )


def read_all(paths: Sequence[str]) -> Iterator[LabelledImage]:
    """Read the label files of one folder, which share their class names and image folder."""
    folder = Path(paths[0]).resolve().parent
    names = _class_names(folder)
    images = {**images_in(folder), **images_in(_image_folder(folder))}
    for path in paths:
        if stem(path) not in images:
            raise A2E2Error(
                f"{path}: YOLO coordinates need the image's size, and there is no image of this "
                f"name in {_image_folder(folder)}."
            )
        boxes = list(_boxes(path, names, _image_size(images[stem(path)])))
        yield LabelledImage(stem(path), path, boxes, path=images[stem(path)])


def _boxes(path: str, names: dict[int, str], size: tuple[int, int]) -> Iterator[Box]:
    first = True
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        fields = [field for field in split_fields(line, 9) if field]
        if not is_box_line(fields, first):
            continue
        first, place = False, f"{path}, line {line_number}"
        if len(fields) != 9:
            expected = "a class and eight coordinates"
            raise A2E2Error(f"{place}: the line has {len(fields)} fields, not {expected}.")
        index, *shares = (number(field, place) for field in fields)
        if index != int(index) or (names and index not in names):
            raise A2E2Error(f"{place}: unknown class number {fields[0]}.")
        corners = [share * side for share, side in zip(shares, size * 4)]
        yield Box(names.get(int(index), str(int(index))), corners, 0, line_number)


def _image_size(path: str) -> tuple[int, int]:
    with Image.open(path) as image:
        width, height = image.size
        turned = image.format == "JPEG" and image.getexif().get(EXIF_ORIENTATION) in QUARTER_TURNS
    return (height, width) if turned else (width, height)


def _image_folder(label_folder: Path) -> Path:
    before, found, after = label_folder.as_posix().rpartition("/labels")
    return Path(f"{before}/images{after}") if found else label_folder


def _class_names(folder: Path) -> dict[int, str]:
    """From the nearest data YAML or classes.txt. Without one, the numbers are the names."""
    for parent in (folder, *list(folder.parents)[:2]):
        for path in sorted(parent.glob("*.y*ml")):
            try:
                content = yaml.safe_load(read_text(str(path)))
            except yaml.YAMLError as error:
                raise A2E2Error(f"{path}: broken YAML: {error}") from None
            if isinstance(content, dict) and (names := content.get("names")):
                pairs = names.items() if isinstance(names, dict) else enumerate(names)
                return {int(index): str(name) for index, name in pairs}
        if (listing := parent / "classes.txt").exists():
            return dict(
                enumerate(filter(None, map(str.strip, read_text(str(listing)).splitlines())))
            )
    return {}
