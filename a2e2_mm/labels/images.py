"""Images are found by name whatever their suffix, since label files often state a wrong one."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Iterable

import numpy as np
from PIL import Image

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Annotations

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
IMAGE_FOLDERS = ("images", "JPEGImages", "AllImages")
EXIF_ORIENTATION = 0x0112
QUARTER_TURNS = (5, 6, 7, 8)


def images_in(folder: Path) -> dict[str, str]:
    """The path of each image in ``folder``, by its name."""
    found = (path for path in sorted(folder.glob("*")) if path.suffix.lower() in IMAGE_SUFFIXES)
    return {path.stem: str(path) for path in found}


def image_files(paths: Iterable[Path], leave_out: Path) -> list[Path]:
    """The files named, and the images at any depth in the folders named, each once."""
    found: dict[Path, Path] = {}
    own = leave_out.resolve() / "pictures", leave_out.resolve() / "figures"
    for path in paths:
        inside = [p for p in sorted(path.rglob("[!.]*")) if p.suffix.lower() in IMAGE_SUFFIXES]
        files = [path] if path.is_file() else [p for p in inside if p.resolve().parent not in own]
        if not files:
            raise A2E2Error(f"There is no image at {path}.")
        found.update((file.resolve(), file) for file in files)
    return list(found.values())


def image_name(text: str) -> str:
    """An image's name from its path. Only an image or label suffix is cut: names hold dots.

    >>> image_name("train/P1.PNG"), image_name("P1_png.rf.c43")
    ('P1', 'P1_png.rf.c43')
    """
    name = text.replace("\\", "/").rpartition("/")[2]
    base, dot, suffix = name.rpartition(".")
    return base if dot + suffix.lower() in (*IMAGE_SUFFIXES, ".txt", ".xml") else name


def image_size(path: str) -> tuple[int, int]:
    """Width and height as the image is shown, from its header."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None  # No pixel is decoded.
    try:
        with Image.open(path) as image:
            width, height = image.size
            exif = image.getexif() if image.format == "JPEG" else {}
    finally:
        Image.MAX_IMAGE_PIXELS = limit
    return (height, width) if exif.get(EXIF_ORIENTATION) in QUARTER_TURNS else (width, height)


def yolo_image_folder(label_folder: Path) -> Path:
    """YOLO keeps images under the same path as labels, with the last "labels" made "images"."""
    before, found, after = f"{label_folder.as_posix()}/".rpartition("/labels/")
    return Path(f"{before}/images/{after}") if found else label_folder


def with_image_paths(annotations: Annotations) -> Annotations:
    """Look for the images beside the label files and in the usual folders next to them."""
    searched: dict[str, tuple[list[Path], dict[str, str]]] = {}
    paths = []
    for name, label_file, stated in zip(
        annotations.image_names.tolist(),
        annotations.label_files.tolist(),
        annotations.image_paths.tolist(),
    ):
        folder, _, file_name = label_file.rpartition(os.sep)
        # CVAT's COCO export has annotations/instances_SUBSET.json and images/SUBSET/.
        subset = file_name[len("instances_") : -5] if file_name.startswith("instances_") else ""
        if (key := f"{folder}{os.sep}{subset}") not in searched:
            places = _nearby(Path(folder).resolve(), subset or "default")
            searched[key] = places, {k: v for it in places[::-1] for k, v in images_in(it).items()}
        places, by_name = searched[key]
        as_stated = (
            str(place / stated) for place in places if stated and (place / stated).is_file()
        )
        paths.append(next(as_stated, None) or by_name.get(name, stated))
    return replace(annotations, image_paths=np.array(paths))


def _nearby(here: Path, subset: str) -> list[Path]:
    """The folders that may hold the images of the labels ``here``, the likeliest first."""
    usual = [parent / name for parent in (here, here.parent) for name in IMAGE_FOLDERS]
    places = (here, yolo_image_folder(here), *(it / subset for it in usual), *usual)
    return [place for place in dict.fromkeys(places) if place.is_dir()]
