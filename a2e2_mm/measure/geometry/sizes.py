"""The two sides of each distinct object (Eq. 1), in metres wherever a GSD is known."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.labels.gsd import image_gsds, is_one_number
from a2e2_mm.labels.patches import Scenes, scene_corners
from a2e2_mm.measure.geometry import suspects
from a2e2_mm.measure.geometry.axes import body_edge, choose_axes, is_upright
from a2e2_mm.measure.geometry.scale import MAX_SCALE_SPREAD, scale_spread
from a2e2_mm.settings import Axes, Settings


@dataclass(frozen=True)
class Sizes:
    """One entry for each of the n objects that are measured."""

    unit: Literal["m", "px"]
    axes: Axes
    axes_reason: str
    body_edge: int  # 0 or 1: the edge in corner order that is the first of `sides`, if body-wing.
    unreliable_because: str | None  # Set where these sizes can support no verdict.
    row: np.ndarray  # (n,) in the annotations
    image: np.ndarray  # (n,)
    scene: np.ndarray  # (n,)
    label: np.ndarray  # (n,)
    pixel: np.ndarray  # (n,) the side of a pixel, in `unit`
    sides: np.ndarray  # (n, 2) as labelled
    repaired: np.ndarray  # (n, 2) with swapped boxes turned back
    swapped: np.ndarray  # (n,)
    outlier: np.ndarray  # (n,)
    zero_area_rows: np.ndarray
    unknown_scale_images: np.ndarray  # Left out, because others are in metres.

    @property
    def axis_names(self) -> tuple[str, str]:
        return ("body", "wing") if self.axes == "body-wing" else ("long side", "short side")


def measure(
    annotations: Annotations, scenes: Scenes, distinct: np.ndarray, settings: Settings
) -> Sizes:
    """The paper's Eq. 1, GSD × (|p₂ - p₁|, |p₃ - p₂|), for the (N,) mask ``distinct``."""
    corners = scene_corners(annotations, scenes)
    flat = has_no_area(corners)
    gsd, axes = image_gsds(annotations, settings.gsd)[annotations.image], settings.axes
    known = np.isfinite(gsd)
    metric = bool(known[distinct].any())
    row = np.flatnonzero(distinct & ~flat & (known | (not metric)))
    corners, image, label = corners[row], annotations.image[row], annotations.label[row]
    pixel = gsd[row] if metric else np.ones(len(row))
    sides = np.linalg.norm(np.diff(corners[:, :3], axis=1), axis=2) * pixel[:, None]

    upright = axes is None and is_upright(corners)
    if upright:
        axes, reason = "long-short", "the boxes are upright, so no side is body or wing"
    else:
        axes, reason = (axes, "you chose them") if axes else choose_axes(sides, label)
    if axes == "long-short":
        sides = np.sort(sides, axis=1)[:, ::-1]
    body, note = body_edge(sides) if axes == "body-wing" and not settings.axes else (0, "")
    sides = sides[:, ::-1] if body else sides

    members = class_members(label, len(annotations.classes))
    repaired = sides.copy()
    swapped, outlier = np.zeros((2, len(row)), bool)
    for rows in members:
        swapped[rows] = suspects.swapped(sides[rows])
        repaired[rows] = np.where(swapped[rows, None], sides[rows, ::-1], sides[rows])
        outlier[rows] = suspects.outliers(repaired[rows])

    scene = scenes.of_image[image]
    # One number for every image sets the unit. It does not show that the scale is constant.
    scale_known = metric and not is_one_number(settings.gsd)
    spread = (
        0.0 if scale_known else scale_spread(repaired, scene, [m[~outlier[m]] for m in members])
    )
    if spread > MAX_SCALE_SPREAD:
        outlier[:] = False  # An odd size may then be no more than an odd scale.
    return Sizes(
        unit="m" if metric else "px",
        axes=axes,
        axes_reason=reason + note,
        body_edge=body,
        unreliable_because=_why_unreliable(upright, spread, metric),
        row=row,
        image=image,
        scene=scene,
        label=label,
        pixel=pixel,
        sides=sides,
        repaired=repaired,
        swapped=swapped,
        outlier=outlier,
        zero_area_rows=np.flatnonzero(distinct & flat),
        unknown_scale_images=np.unique(annotations.image[~known & metric]),
    )


def has_no_area(corners: np.ndarray) -> np.ndarray:
    """An (n,) mask of the (n, 4, 2) boxes whose first two edges have a cross product of zero."""
    first, second = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
    return np.abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) < 1e-6


def class_members(label: np.ndarray, classes: int) -> list[np.ndarray]:
    order = np.argsort(label.astype(np.int16), kind="stable")
    return np.split(order, np.cumsum(np.bincount(label, minlength=classes))[:-1])


def _why_unreliable(upright: bool, spread: float, metric: bool) -> str | None:
    reasons = []
    if upright:
        reasons.append(
            "the boxes are upright, so their sides change with an object's heading (label oriented "
            "boxes, or pass --axes long-short if the objects are upright too)"
        )
    given = "one GSD is given for all images" if metric else "no GSD is known"
    fix = "(pass --gsd with a table of each image's metres per pixel)"
    if np.isnan(spread):
        reasons.append(f"{given}, and no class is large enough to show a constant scale {fix}")
    elif spread > MAX_SCALE_SPREAD:
        reasons.append(f"{given}, and the scale may vary by {spread:.0%} from image to image {fix}")
    return "; ".join(reasons) or None
