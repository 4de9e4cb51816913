"""Cut small, legible JPEG pictures from images of any size and depth."""

from __future__ import annotations

import io
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, Mapping, NamedTuple, Tuple

import numpy as np
import pyvips
from PIL import Image, ImageOps

SIDE = 288  # Of a picture, at most.
MIN_WINDOW = 160
WINDOW_PER_OBJECT = 2.5
MAX_WHOLE_SIDE = 1024
MAX_PLAIN_PIXELS = 30_000_000
QUALITY = 75
THREADS = 4
NO_DATA = -9999  # Float images mark gaps with this, or with less.
NOT_FOUND, UNREADABLE = "The image was not found.", "The image could not be read."

Window = Tuple[int, int, int, int]  # Left, top, width and height, in the image.
Cutter = Callable[[Window, float], Image.Image]


class Picture(NamedTuple):
    jpeg: bytes
    window: Window


class Cuts(NamedTuple):
    """Of one image: a picture for each object, or else why there is none."""

    pictures: list[Picture]
    is_whole: bool = False  # One picture of the whole image serves every object.
    problem: str | None = None


def cut_pictures(paths: np.ndarray, bounds: Mapping[int, np.ndarray]) -> dict[int, Cuts]:
    """For each image, pictures around its objects' (n, 4) left, top, right and bottom."""
    with ThreadPoolExecutor(THREADS) as pool:
        return dict(zip(bounds, pool.map(_cut, paths[list(bounds)].tolist(), bounds.values())))


def _cut(path: str, bounds: np.ndarray) -> Cuts:
    try:
        if not Path(path).is_file():
            return Cuts([], problem=NOT_FOUND)
        size, cutter = _open(path)
        windows = [_window(box, size) for box in bounds]
        pixels = sum(min(width * height, SIDE**2) for *_, width, height in set(windows))
        if max(size) <= MAX_WHOLE_SIDE and size[0] * size[1] <= 1.5 * pixels:
            return Cuts([_encode(cutter, (0, 0, *size), 1)] * len(bounds), is_whole=True)
        made = {w: _encode(cutter, w, min(1, SIDE / max(w[2:]))) for w in set(windows)}
        return Cuts([made[window] for window in windows])
    except Exception:  # Decoders raise errors of many types, and none is worth a diagnosis.
        return Cuts([], problem=UNREADABLE)


def _window(box: np.ndarray, size: tuple[int, int]) -> Window:
    """A square around the box, moved and cut to lie within the image."""
    left, top, right, bottom = box.tolist()
    side = int(max(WINDOW_PER_OBJECT * max(right - left, bottom - top), MIN_WINDOW))
    width, height = min(side, size[0]), min(side, size[1])
    x = min(max(int(left + right - width) // 2, 0), size[0] - width)
    y = min(max(int(top + bottom - height) // 2, 0), size[1] - height)
    return x, y, width, height


def _encode(cutter: Cutter, window: Window, scale: float) -> Picture:
    jpeg = io.BytesIO()
    cutter(window, scale).save(jpeg, "JPEG", quality=QUALITY, comment=b"")
    return Picture(jpeg.getvalue(), window)


def _open(path: str) -> tuple[tuple[int, int], Cutter]:
    """Pillow is the quicker on ordinary images. libvips holds any depth, in bounded memory."""
    if Path(path).suffix.lower() != ".bmp":  # Which libvips does not read.
        scene = pyvips.Image.new_from_file(os.fsencode(path), revalidate=True, fail_on="truncated")
        huge = scene.width * scene.height > MAX_PLAIN_PIXELS
        if huge or scene.format != "uchar" or scene.bands > 4:
            return _open_scene(scene.autorot())
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")

    def cutter(window: Window, scale: float) -> Image.Image:
        x, y, width, height = window
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        return image.resize(size, Image.Resampling.HAMMING, (x, y, x + width, y + height))

    return image.size, cutter


def _open_scene(scene: pyvips.Image) -> tuple[tuple[int, int], Cutter]:
    shown = scene[:3] if scene.bands >= 3 else scene[0].bandjoin([scene[0], scene[0]])

    def cutter(window: Window, scale: float) -> Image.Image:
        part = shown.crop(*window).resize(scale, kernel="linear")
        pixels = part.numpy().reshape(part.height, part.width, 3)
        return Image.fromarray(pixels if pixels.dtype == np.uint8 else _stretched(pixels))

    return (scene.width, scene.height), cutter


def _stretched(pixels: np.ndarray) -> np.ndarray:
    """8 bits that span the values present, but for the most extreme.

    >>> _stretched(np.array([np.nan, -9999, 1000, 2047])).tolist()
    [0, 0, 0, 255]
    """
    values = np.where(pixels > NO_DATA, pixels.astype(float), np.nan)
    known = values[np.isfinite(values)]
    levels = np.percentile(known, (0.1, 99.9)) if len(known) else (0, 1)
    return np.nan_to_num(np.interp(values, levels, (0, 255))).astype(np.uint8)
