"""Images are found by name whatever their suffix, since label files often state a wrong one."""

from __future__ import annotations

from pathlib import Path

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")


def images_in(folder: Path) -> dict[str, str]:
    """The path of each image in ``folder``, by its name."""
    found = (path for path in sorted(folder.glob("*")) if path.suffix.lower() in IMAGE_SUFFIXES)
    return {path.stem: str(path) for path in found}


def image_name(text: str) -> str:
    """An image's name from its path. Only an image or label suffix is cut: names hold dots.

    >>> image_name("train/P1.PNG"), image_name("P1_png.rf.c43")
    ('P1', 'P1_png.rf.c43')
    """
    name = text.replace("\\", "/").rpartition("/")[2]
    base, dot, suffix = name.rpartition(".")
    return base if dot + suffix.lower() in (*IMAGE_SUFFIXES, ".txt", ".xml") else name
