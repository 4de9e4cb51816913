"""Write images and their boxes as a labelling tool imports them."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Callable, Iterable, NamedTuple, Sequence

import numpy as np
from lxml import etree

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.labels.changes import written
from a2e2_mm.labels.formats import cvat, labelme
from a2e2_mm.labels.images import image_size
from a2e2_mm.labels.shapes import is_upright_box

FLAGS = ("ignore", "iscrowd")


class PreLabel(NamedTuple):
    name: str
    corners: list[float]
    flag: str  # One of FLAGS, or empty.


class Exported(NamedTuple):
    image: Path  # The copy.
    boxes: list[PreLabel]


def export_labels(annotations: Annotations, images: Iterable[int], tool: str, folder: Path) -> str:
    """Write the images with these indices, and their boxes, into ``folder``.

    Returns how to open them in the tool, as a sentence whose paths are relative to ``folder``.
    """
    if tool not in WRITERS:
        raise A2E2Error(f"The export must be one of {', '.join(TOOLS)}, not {tool!r}.")
    (folder / "images").mkdir(parents=True, exist_ok=True)
    exported: dict[str, Exported] = {}
    for image in dict.fromkeys(map(int, images)):
        source, name = Path(annotations.image_paths[image]), str(annotations.image_names[image])
        if not source.is_file():
            where = f"at {source}" if source.name else "beside its labels"
            raise A2E2Error(f"The image {name} cannot be exported: it is not {where}.")
        while name.casefold() in exported:  # Two folders may each hold an image of this name.
            name = f"{image}_{name}"
        copy = Path(shutil.copyfile(source, folder / "images" / f"{name}{source.suffix}"))
        exported[name.casefold()] = Exported(copy, _pre_labels(annotations, image))
    return WRITERS[tool](list(exported.values()), annotations.classes, folder)


def _pre_labels(annotations: Annotations, image: int) -> list[PreLabel]:
    return [
        PreLabel(
            annotations.classes[annotations.label[row]],
            annotations.corners[row].ravel().tolist(),
            "iscrowd" if annotations.crowd[row] else "ignore" if annotations.ignored[row] else "",
        )
        for row in range(*np.searchsorted(annotations.image, [image, image + 1]))
    ]


def _write_cvat(images: list[Exported], classes: Sequence[str], folder: Path) -> str:
    root = etree.Element("annotations")
    etree.SubElement(root, "version").text = "1.1"
    root.append(etree.fromstring("<meta><task><labels/></task></meta>"))
    for name in classes:
        label = etree.SubElement(root.find("meta/task/labels"), "label")
        etree.SubElement(label, "name").text = name
    # CVAT numbers a task's images in the order of their names.
    for frame, (image, boxes) in enumerate(sorted(images, key=lambda it: it.image.name)):
        width, height = map(str, image_size(str(image)))
        element = etree.SubElement(
            root, "image", id=str(frame), name=image.name, width=width, height=height
        )
        for box in boxes:
            element.append(shape := cvat.new_shape(box.name, box.corners))
            if box.flag:
                etree.SubElement(shape, "attribute", name=box.flag).text = "true"
    content = etree.tostring(root, encoding="utf-8", xml_declaration=True, pretty_print=True)
    (folder / "annotations.xml").write_bytes(content)
    used = {box.flag for _, boxes in images for box in boxes}
    checkbox = dict(mutable=False, input_type="checkbox", default_value="false", values=["false"])
    attributes = [dict(name=flag, **checkbox) for flag in FLAGS if flag in used]
    labels = [dict(name=name, type="any", attributes=attributes) for name in classes]
    _write_json(folder / "classes.json", labels)
    return (
        "In CVAT, create a task from the files in images/, with classes.json pasted into the Raw "
        "tab of its labels. Then upload annotations.xml in the format CVAT 1.1."
    )


def _write_labelme(images: list[Exported], classes: Sequence[str], folder: Path) -> str:
    upright = all(is_upright_box(box.corners) for _, boxes in images for box in boxes)
    for image, boxes in images:
        # Every version of labelme and X-AnyLabeling opens a polygon. Their rotated boxes differ.
        shapes = [
            dict(
                labelme.new_shape(box.name, box.corners, "rectangle" if upright else "polygon"),
                flags={box.flag: True} if box.flag else {},
            )
            for box in boxes
        ]
        width, height = image_size(str(image))
        about = dict(imagePath=image.name, imageData=None, imageHeight=height, imageWidth=width)
        _write_json(
            image.with_suffix(".json"), dict(version="5.0.1", flags={}, shapes=shapes, **about)
        )
    _write_lines(folder / "classes.txt", classes)
    return "Open the folder images/ in labelme or X-AnyLabeling."


def _write_dota(images: list[Exported], classes: Sequence[str], folder: Path) -> str:
    # Other readers of this format split at every space. Ours takes a hyphen for a space.
    names = {name: "-".join(name.split()) for name in classes}
    (folder / "labelTxt").mkdir(exist_ok=True)
    for image, boxes in images:
        lines = [
            f"{' '.join(map(written, box.corners))} {names[box.name]} {int(bool(box.flag))}"
            for box in boxes
            if box.flag != "iscrowd"
        ]
        _write_lines(folder / "labelTxt" / f"{image.stem}.txt", lines)
    _write_lines(folder / "classes.txt", names.values())
    return "Import images/ and labelTxt/ as DOTA labels, with the classes in classes.txt."


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, ensure_ascii=False, indent=2), "utf-8")


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


WRITERS: dict[str, Callable[[list[Exported], Sequence[str], Path], str]] = {
    "cvat": _write_cvat,
    "labelme": _write_labelme,
    "dota": _write_dota,
}
TOOLS = tuple(WRITERS)
