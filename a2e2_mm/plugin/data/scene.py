"""An image of any size or depth, read one window at a time.

libvips decodes a large file once, into a temporary file, so memory does not grow with the scene.
"""

from __future__ import annotations

import os
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Iterator, Sequence

import cv2
import numpy as np
import pyvips

from a2e2_mm.errors import A2E2Error
from a2e2_mm.settings import PathLike
from a2e2_mm.uncertainty.copies import THUMBNAIL_SIDE, signature

MAX_SIDE = 100_000
SAMPLE_SIDE = 1000
LEVEL_PERCENTILES = 0.1, 99.9
NO_DATA = -9999.0  # This, anything less, 0 and NaN mark missing pixels in map data.
GREY_OF_BGR = 0.114, 0.587, 0.299

pyvips.cache_set_max(0)  # Or it keeps decoded scenes, and answers for a file that has changed.


class UnreadableImage(A2E2Error):
    """A fault of one file, which need not stop the work on others."""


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


class Scene:
    """Pixels come in OpenCV's order, and in ``pixel_format`` if one is given."""

    def __init__(
        self, source: PathLike | np.ndarray, pixel_format: PixelFormat | None = None
    ) -> None:
        self.path = None if isinstance(source, np.ndarray) else Path(source)
        self._format = pixel_format
        with self._reading():
            self._image = _open(source)
        self.size: tuple[int, int] = self._image.width, self._image.height
        if max(self.size) > MAX_SIDE:
            raise UnreadableImage(f"{self.path} has a side of over {MAX_SIDE:,} pixels, the limit.")

    def read(self, window: Sequence[int], padded_to: Sequence[int] | None = None) -> np.ndarray:
        """``window`` is left, top, right and bottom. Padding is black, at the right and below."""
        left, top, right, bottom = map(int, window)
        part = self._image.crop(left, top, right - left, bottom - top)
        return self._converted(self._pixels(part.embed(0, 0, *padded_to) if padded_to else part))

    def overview(self, side: int) -> np.ndarray:
        """The whole scene, averaged down to less than twice ``side``."""
        return self._converted(self._pixels(self._image.shrink(*self._steps(side))))

    def sample(self) -> np.ndarray:
        """Evenly spread pixels of the whole scene, as the file holds them."""
        return self._pixels(self._image.subsample(*self._steps(SAMPLE_SIDE)))

    def signature(self) -> np.ndarray:
        pixels = self._pixels(self._image.shrink(*self._steps(SAMPLE_SIDE)))[..., :3]
        small = cv2.resize(np.float32(pixels), (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        return signature(np.atleast_3d(small).mean(axis=2))

    def for_training(self, window: Sequence[int], stem: Path) -> Path:
        """A file that the pipeline loads as ``read`` gives ``window``: its own, or a new one."""
        assert self.path is not None and self._format is not None
        left, top, right, bottom = window
        part = self._image.crop(left, top, right - left, bottom - top)
        if self._pixels(part.crop(0, 0, 1, 1)).dtype != self._format.stored:
            pixels = self.read(window).astype(self._format.stored) * self._format.divisor
            part = _open(pixels)
        elif (part.width, part.height) == self.size:
            return self.path
        plain = part.format in ("uchar", "ushort") and part.bands in (1, 3)
        path = stem.with_suffix(".png" if plain else ".tif")
        part.write_to_file(os.fsencode(path))
        return path

    def _steps(self, side: int) -> list[int]:
        return [min(max(max(self.size) // side, 1), length) for length in self.size]

    def _pixels(self, image: pyvips.Image) -> np.ndarray:
        with self._reading():
            pixels = image.numpy().reshape(image.height, image.width, image.bands)
        return _swap_red_and_blue(pixels)

    def _converted(self, pixels: np.ndarray) -> np.ndarray:
        if (wanted := self._format) is None:
            return pixels
        stored, pixels = pixels.dtype, self._with_bands(pixels, wanted.bands)
        if stored != wanted.stored:
            (low, high), (dark, bright) = self._levels, wanted.levels.tolist()
            stretched = (np.float32(pixels) - low) * ((bright - dark) / (high - low or 1)) + dark
            pixels = np.nan_to_num(stretched).clip(
                min(dark, 0), 255 if 1 < bright < 255 else bright
            )
            pixels = pixels if wanted.loaded.kind == "f" else pixels.round()
        elif wanted.divisor > 1:
            pixels = pixels // wanted.divisor
        return np.ascontiguousarray(pixels, wanted.loaded)

    @cached_property
    def _levels(self) -> list[float]:
        """Of the whole scene, so that all its tiles are stretched alike."""
        assert self._format is not None
        return _levels(self._with_bands(self.sample(), self._format.bands)).tolist()

    def _with_bands(self, pixels: np.ndarray, wanted: int) -> np.ndarray:
        bands = pixels.shape[2]
        if wanted == 1:
            return pixels[..., 0] if bands < 3 else pixels[..., :3] @ GREY_OF_BGR + 1e-6
        if wanted == 3 > bands:
            return np.repeat(pixels[..., :1], 3, axis=2)
        if bands < wanted:
            raise UnreadableImage(f"{self.path} has {bands} bands, and {wanted} are needed.")
        return pixels[..., :wanted]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pyvips.Error, cv2.error, OSError, ValueError) as error:
            what = self.path or "The array"
            raise UnreadableImage(f"{what} cannot be read as an image.") from error


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """A scene's pixels in 8 bits, ready to be shown."""
    pixels = np.atleast_3d(pixels)
    pixels = pixels[..., 2::-1] if pixels.shape[2] >= 3 else np.repeat(pixels[..., :1], 3, axis=2)
    if pixels.dtype == np.uint8:
        return pixels
    return np.interp(np.nan_to_num(pixels), _levels(pixels), (0, 255)).astype(np.uint8)


def _open(source: PathLike | np.ndarray) -> pyvips.Image:
    if isinstance(source, np.ndarray):
        return pyvips.Image.new_from_array(_swap_red_and_blue(np.atleast_3d(source)))
    if Path(source).suffix.lower() == ".bmp":  # libvips has no reader for it.
        if (pixels := cv2.imdecode(np.fromfile(source, np.uint8), cv2.IMREAD_COLOR)) is None:
            raise ValueError("not a bitmap")
        return _open(pixels)
    image = pyvips.Image.new_from_file(os.fsencode(source), fail_on="truncated").autorot()
    return image.colourspace("srgb") if image.interpretation == "cmyk" else image


def _levels(pixels: np.ndarray) -> np.ndarray:
    values = pixels[np.isfinite(pixels) & (pixels != 0) & (pixels > NO_DATA)]
    return np.percentile(values, LEVEL_PERCENTILES) if len(values) else np.array([0.0, 1.0])


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    bands = pixels.shape[2]
    if bands == 3 and pixels.dtype == np.uint8:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)  # Ten times as fast as indexing.
    return pixels if bands < 3 else pixels[..., [2, 1, 0, *range(3, bands)]]
