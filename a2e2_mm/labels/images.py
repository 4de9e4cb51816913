"""Images are found by name whatever their suffix, since label files often state a wrong one."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Iterable

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Annotations

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
IMAGE_FOLDERS = ("images", "JPEGImages", "AllImages")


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


def with_image_paths(annotations: Annotations) -> Annotations:
    """Look for the images beside the label files and in the usual folders next to them."""
    found: dict[str, dict[str, str]] = {}
    paths = []
    for name, label_file, path in zip(
        annotations.image_names.tolist(), annotations.label_files.tolist(), annotations.image_paths
    ):
        folder = label_file.rpartition(os.sep)[0]
        if folder not in found:
            here = Path(folder).resolve()
            nearby = [parent / name for parent in (here.parent, here) for name in IMAGE_FOLDERS]
            found[folder] = {k: v for place in (*nearby, here) for k, v in images_in(place).items()}
        paths.append(found[folder].get(name, path))
    return replace(annotations, image_paths=np.array(paths))
