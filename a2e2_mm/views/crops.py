"""Upright pictures of the objects behind a verdict, so that a reader can judge it."""

from __future__ import annotations

import base64
import io
from functools import lru_cache
from typing import Iterator, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from a2e2_mm.diagnosis.result import Diagnosis, Verdict

SIDE = 104
PER_GROUP = 8
MARGIN = 1.3


class Crop(NamedTuple):
    uri: str | None  # None where the image cannot be opened.
    image: str
    where: str


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def jpeg_uri(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88)
    return data_uri(buffer.getvalue(), "jpeg")


class Cropper:
    def __init__(self, diagnosis: Diagnosis) -> None:
        self.measurements = measurements = diagnosis.measurements
        self.annotations = measurements.evidence.annotations
        self._open = lru_cache(maxsize=4)(_open)
        self._pixel = np.full(len(self.annotations.label), np.nan)
        self._pixel[measurements.sizes.row] = measurements.sizes.pixel

    def groups(self, verdict: Verdict) -> list[tuple[str, list[Crop]]]:
        """Titled rows of crops. They share one scale where sizes can be trusted."""
        groups = [(title, _spread(rows)) for title, rows in self._choose(verdict) if len(rows)]
        shown = np.array([row for _, rows in groups for row in rows], int)
        two_edges = np.diff(self.annotations.corners[shown, :3], axis=1)
        edges = np.linalg.norm(two_edges, axis=2).max(axis=1)
        pixel = self._pixel[self.measurements.first_sighting[shown]]
        if self.measurements.sizes.unreliable_because is None and np.isfinite(pixel).all():
            edges = (edges * pixel).max(initial=0) / pixel
        extent = dict(zip(shown, MARGIN * np.maximum(edges, 4)))
        return [(title, [self._crop(row, extent[row]) for row in rows]) for title, rows in groups]

    def _choose(self, verdict: Verdict) -> Iterator[tuple[str, np.ndarray]]:
        """Rows of the annotations."""
        classes, sizes = self.measurements.classes, self.measurements.sizes
        name, label = verdict.classes[0], classes.index(verdict.classes[0])
        if verdict.side is not None:
            members = np.flatnonzero((sizes.label == label) & ~sizes.outlier)
            ranked = sizes.row[members[np.argsort(sizes.repaired[members, verdict.side])]]
            yield f"{name}: the smallest fifth", ranked[: len(ranked) // 5]
            yield f"{name}: the largest fifth", ranked[-len(ranked) // 5 :]
            return
        truth, outcomes = self.measurements.evidence.truth, self.measurements.outcomes
        if truth is None or outcomes is None or not sum(verdict.counts["evaluated"]):
            for name in verdict.classes:
                yield name, np.flatnonzero(self.annotations.label == classes.index(name))
            return
        taken_for = outcomes.confusion.taken_for

        def cell(true: str, given: str | None) -> np.ndarray:
            column = len(classes) if given is None else classes.index(given)
            return truth.row[(truth.label == classes.index(true)) & (taken_for == column)]

        if len(verdict.classes) == 2:
            for true, given in (verdict.classes, verdict.classes[::-1]):
                yield f"{true}, taken for {given}", cell(true, given)
            return
        if taker := verdict.toward:
            yield f"{name}, taken for {taker}", cell(name, taker)
            yield f"{taker}, for comparison", cell(taker, taker)
        yield f"{name}, missed", cell(name, None)

    def _crop(self, row: int, extent: float) -> Crop:
        image = self.annotations.image[row]
        caption = str(self.annotations.image_names[image]), self.annotations.where(row)
        picture = self._open(str(self.annotations.image_paths[image]))
        if picture is None:
            return Crop(None, *caption)
        corners = self.annotations.corners[row]
        first, second = corners[1] - corners[0], corners[2] - corners[1]
        long_short = self.measurements.sizes.axes == "long-short"
        body = second if long_short and second @ second > first @ first else first
        down = body / max(np.hypot(*body), 1e-9) * extent / SIDE
        to_image = np.column_stack([(down[1], -down[0]), down]) if down.any() else np.eye(2)
        origin = corners.mean(axis=0) - to_image @ (SIDE / 2, SIDE / 2)
        affine = np.column_stack([to_image, origin]).ravel().tolist()
        crop = picture.transform(
            (SIDE, SIDE), Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR
        )
        outline = (corners - origin) @ np.linalg.inv(to_image).T
        ImageDraw.Draw(crop).polygon(outline.ravel().tolist(), outline="#f0e442")
        return Crop(jpeg_uri(crop), *caption)


def _spread(rows: np.ndarray) -> np.ndarray:
    """A few from all along the list, so that they come from many images."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), PER_GROUP)).astype(int)]


def _open(path: str) -> Image.Image | None:
    try:
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image).convert("RGB")
    except (OSError, Image.DecompressionBombError):
        return None
