"""An image of any size or depth, read one window at a time.

libvips decodes a large file once, into a temporary file, so memory does not grow with the scene.
"""

from __future__ import annotations

import os
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Sequence

import cv2
import numpy as np
import pyvips

from a2e2_mm.errors import A2E2Error
from a2e2_mm.settings import PathLike
from a2e2_mm.uncertainty.copies import THUMBNAIL_SIDE, signature

MAX_SIDE = 100_000
SAMPLE_SIDE = 1000
LEVEL_PERCENTILES = 0.1, 99.9

pyvips.cache_set_max(0)  # Or it keeps decoded scenes, and answers for a file that has changed.


class UnreadableImage(A2E2Error):
    """A fault of one file, which need not stop the work on others."""


class Scene:
    """Pixels come as (height, width, bands) in OpenCV's order, in the file's own data type."""

    def __init__(self, source: PathLike | np.ndarray) -> None:
        self.path = None if isinstance(source, np.ndarray) else Path(source)
        with self._reading():
            if isinstance(source, np.ndarray):
                self._image = _from_array(source)
            elif Path(source).suffix.lower() == ".bmp":  # libvips has no reader for it.
                content = np.fromfile(source, np.uint8)
                self._image = _from_array(cv2.imdecode(content, cv2.IMREAD_COLOR))
            else:
                opened = pyvips.Image.new_from_file(os.fsencode(source), fail_on="truncated")
                self._image = opened.autorot()
            if self._image.interpretation == "cmyk":
                self._image = self._image.colourspace("srgb")
        self.size: tuple[int, int] = self._image.width, self._image.height
        self.dtype = np.dtype(pyvips.vimage.FORMAT_TO_TYPESTR[self._image.format])
        if max(self.size) > MAX_SIDE:
            raise UnreadableImage(f"{self.path} has a side of over {MAX_SIDE:,} pixels, the limit.")

    def read(self, window: Sequence[int]) -> np.ndarray:
        """``window`` is left, top, right and bottom."""
        left, top, right, bottom = map(int, window)
        return self._pixels(self._image.crop(left, top, right - left, bottom - top))

    def overview(self, side: int) -> np.ndarray:
        """The whole scene, averaged down to less than twice ``side``."""
        return self._pixels(self._image.shrink(*self._steps(side)))

    def sample(self) -> np.ndarray:
        """Evenly spread pixels of the whole scene, as they are."""
        return self._pixels(self._image.subsample(*self._steps(SAMPLE_SIDE)))

    def signature(self) -> np.ndarray:
        grey = self.overview(SAMPLE_SIDE)[..., :3].astype(np.float32)
        small = cv2.resize(grey, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        return signature(np.atleast_3d(small).mean(axis=2))

    def _steps(self, side: int) -> list[int]:
        return [min(max(max(self.size) // side, 1), length) for length in self.size]

    def _pixels(self, image: pyvips.Image) -> np.ndarray:
        with self._reading():
            pixels = image.numpy().reshape(image.height, image.width, image.bands)
        return _swap_red_and_blue(pixels)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pyvips.Error, cv2.error, OSError, ValueError) as error:
            raise UnreadableImage(
                f"{self.path or 'The array'} cannot be read as an image."
            ) from error


@dataclass(frozen=True)
class PixelFormat:
    """How the config's pipeline sees its own images, so that other files can be made alike."""

    stored: np.dtype
    loaded: np.dtype
    bands: int
    divisor: int  # OpenCV keeps the upper byte of a 16-bit image, unless told otherwise.
    levels: np.ndarray  # (2,) a typical image's darkest and brightest values, as loaded

    @classmethod
    def of(cls, stored: np.ndarray, loaded: Sequence[np.ndarray]) -> PixelFormat:
        """``stored`` is the first of the ``loaded`` images, as its file holds it."""
        first = np.atleast_3d(loaded[0])
        divisor = 256 if stored.dtype == np.uint16 and first.max() < stored.max() / 2 else 1
        levels = np.median([_levels(image[::4, ::4]) for image in loaded], axis=0)
        return cls(stored.dtype, first.dtype, first.shape[2], divisor, levels)

    def converter(self, scene: Scene) -> Callable[[np.ndarray], np.ndarray]:
        """A scene of another depth is stretched, as a whole, to the usual levels."""
        if scene.dtype == self.stored:
            gain, offset = 1 / self.divisor, 0.0
        else:
            low, high = _levels(self._with_bands(scene.sample(), scene))
            gain = float(np.ptp(self.levels) / (high - low or 1))
            offset = float(self.levels[0] - gain * low + 0.5 * (self.loaded.kind != "f"))

        def convert(pixels: np.ndarray) -> np.ndarray:
            pixels = self._with_bands(pixels, scene)
            if (gain, offset) != (1, 0):
                pixels = np.nan_to_num(pixels.astype(np.float32) * gain + offset)
                pixels = pixels.clip(0, 255 if self.levels[1] <= 255 else self.levels[1])
            return np.ascontiguousarray(pixels, self.loaded)

        return convert

    def _with_bands(self, pixels: np.ndarray, scene: Scene) -> np.ndarray:
        bands = pixels.shape[2]
        if self.bands == 1:
            return pixels[..., 0] if bands < 3 else pixels[..., :3] @ (0.114, 0.587, 0.299)
        if bands < 3 and self.bands == 3:
            return np.repeat(pixels[..., :1], 3, axis=2)
        if bands < self.bands:
            raise UnreadableImage(f"{scene.path} has {bands} bands, and {self.bands} are needed.")
        return pixels[..., : self.bands]


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """Loaded pixels, ready to be shown."""
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., 2::-1] if pixels.shape[2] >= 3 else np.repeat(pixels[..., :1], 3, axis=2)
    if pixels.dtype == np.uint8:
        return pixels
    return np.interp(np.nan_to_num(pixels), _levels(pixels), (0, 255)).astype(np.uint8)


def _levels(pixels: np.ndarray) -> np.ndarray:
    """Without the values that mark missing data: NaN, 0, and large negative ones."""
    values = pixels[np.isfinite(pixels) & (pixels != 0) & (pixels > -9999.0)]
    return np.percentile(values, LEVEL_PERCENTILES) if len(values) else np.array([0.0, 1.0])


def _from_array(pixels: np.ndarray | None) -> pyvips.Image:
    if pixels is None or not pixels.size:
        raise ValueError("no pixels")
    return pyvips.Image.new_from_array(_swap_red_and_blue(np.atleast_3d(pixels)))


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    bands = pixels.shape[2]
    return pixels if bands < 3 else pixels[..., [2, 1, 0, *range(3, bands)]]
