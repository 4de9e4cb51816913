"""Pictures of detections, each in the colour of its action."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence

import numpy as np
from PIL import Image, ImageDraw

from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.uncertainty.records import ACTIONS, Assessed, rows_of
from a2e2_mm.uncertainty.survey import SurveyedImage
from a2e2_mm.uncertainty.tiles import centred_in
from a2e2_mm.views.canvas import label_font

COLOURS = {"accept": "#56b4e9", "widen": "#f0e442", "defer": "#ff6e28"}
FOLDER = "pictures"
SIDES = 800, 2000  # The least and the most of a picture's long side.
IN_PAGE = 16
MOST_NAMED = 150  # With more boxes than this, their names would hide the picture.


def picture_name(number: int, path: Path) -> str:
    return f"{FOLDER}/{number + 1:04d}_{path.stem[:60]}.jpg"


def tile_picture(image: SurveyedImage, window: Sequence[int]) -> str:
    return f"{image.picture[: -len('.jpg')]}_{window[0]}_{window[1]}.jpg"


def draw(
    pixels: np.ndarray, window: Sequence[int], found: Assessed, classes: Sequence[str]
) -> Image.Image:
    """``pixels`` show ``window`` at any scale. A thin outer box is the margin of one to widen."""
    size = np.subtract(window[2:], window[:2])
    zoom = np.clip(size.max(), *SIDES) / size.max()
    shown = tuple(np.maximum(size * zoom, 1).round().astype(int).tolist())
    picture = Image.fromarray(pixels).resize(shown, Image.Resampling.BILINEAR)
    found = rows_of(found, centred_in(found.box, np.array(window)))
    widened = found.box.copy()
    shift = 2 * found.box_margin[:, :2].max(axis=1, keepdims=True)
    widened[:, 2:4] += np.hypot(found.box_margin[:, 2:4], shift)
    inner, outer = (zoom * (to_corners(box) - window[:2]) for box in (found.box, widened))
    pen, font, few = ImageDraw.Draw(picture), label_font(16), len(inner) <= MOST_NAMED
    for row in np.argsort(found.score):
        action, corners = ACTIONS[found.action[row]], inner[row]
        pen.line(corners[[0, 1, 2, 3, 0]].ravel().tolist(), COLOURS[action], width=1 + few)
        if few and action == "widen":
            pen.polygon(outer[row].ravel().tolist(), outline=COLOURS[action])
        if few and not _has_better(found, row):
            top = tuple(corners[corners[:, 1].argmin()].clip(14))
            name = " ".join(classes[found.label[row]].split())
            pen.text(top, name, COLOURS[action], font, "md", stroke_width=1, stroke_fill="black")
    return picture


def _has_better(found: Assessed, row: int) -> bool:
    """Of several detections on one object only the best is named, or no name could be read."""
    distance = np.linalg.norm(found.box[:, :2] - found.box[row, :2], axis=1)
    return bool((found.score[distance < found.box[row, 2:4].min() / 2] > found.score[row]).any())
