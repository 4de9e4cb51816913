"""Draw aircraft on aprons and write their labels as DOTA text, nose to tail first."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

import numpy as np
from PIL import Image, ImageDraw

IMAGE_SIDE = 192
SUPERSAMPLING = 3
PAINTS = {
    "white": (240, 240, 240),
    "red": (215, 50, 45),
    "blue": (50, 95, 230),
    "yellow": (240, 210, 50),
    "green": (45, 185, 90),
    "black": (20, 20, 25),
}

# Outlines in a unit box: x runs from nose to tail, y from wing tip to wing tip.
FUSELAGE = [(-0.5, 0), (-0.38, 0.11), (0.35, 0.11), (0.5, 0), (0.35, -0.11), (-0.38, -0.11)]
WINGS = [(-0.24, 0), (0.04, 0.5), (0.18, 0.5), (0.12, 0), (0.18, -0.5), (0.04, -0.5)]
TAIL = [(0.28, 0), (0.42, 0.22), (0.5, 0.22), (0.5, -0.22), (0.42, -0.22)]
BOX = [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)]


@dataclass(frozen=True)
class Airframe:
    """One real type: its size in metres and its look."""

    body: float
    wing: float
    fuselage_paint: str
    wing_paint: str
    tail_paint: str | None = None  # A small cue. None paints the tail like the fuselage.
    label_noise: float | None = None  # Its own, in place of the airfield's.


@dataclass(frozen=True)
class Fleet:
    """One class. It is mixed if it has several airframes, which are drawn equally often."""

    name: str
    airframes: tuple[Airframe, ...]
    train_count: int
    val_count: int


@dataclass(frozen=True)
class Airfield:
    """A data set to draw. Noise is a standard deviation, relative unless it says pixels."""

    fleets: tuple[Fleet, ...]
    gsds: tuple[float, ...] = (1.0,)  # Each image takes one at random.
    size_noise: float = 0.025
    label_noise: float = 0.035
    label_noise_px: float = 0.3
    most_per_image: int = 100

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(fleet.name for fleet in self.fleets)


def draw_airfield(airfield: Airfield, folder: Path, seed: int) -> None:
    """Write ``train/``, ``val/`` and ``gsd.csv`` under ``folder``."""
    train = [fleet.train_count for fleet in airfield.fleets]
    val = [fleet.val_count for fleet in airfield.fleets]
    gsds = {
        **draw_split(airfield, train, folder / "train", np.random.default_rng([seed, 0])),
        **draw_split(airfield, val, folder / "val", np.random.default_rng([seed, 1])),
    }
    rows = [f"{name},{gsd}\n" for name, gsd in gsds.items()]
    (folder / "gsd.csv").write_text("image,gsd\n" + "".join(rows))


def draw_split(
    airfield: Airfield, counts: Sequence[int], folder: Path, rng: np.random.Generator
) -> dict[str, float]:
    """Draw ``counts`` aircraft of each fleet, and return each image's GSD."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    (folder / "annfiles").mkdir(exist_ok=True)
    waiting = [airfield.fleets[i] for i in rng.permutation(np.repeat(range(len(counts)), counts))]
    stand = 1.1 * max(max(a.body, a.wing) for fleet in airfield.fleets for a in fleet.airframes)
    gsds: dict[str, float] = {}
    while waiting:
        name = f"{folder.name}{len(gsds):05d}"
        gsds[name] = gsd = float(rng.choice(airfield.gsds))
        rows = max(1, int(IMAGE_SIDE * gsd / stand))
        room = min(rows**2, airfield.most_per_image)
        parked, waiting = waiting[:room], waiting[room:]
        image, labels = _draw_apron(airfield, parked, rows, gsd, rng)
        image.save(folder / "images" / f"{name}.png", compress_level=1)
        (folder / "annfiles" / f"{name}.txt").write_text(labels)
    return gsds


def _draw_apron(
    airfield: Airfield, parked: Sequence[Fleet], rows: int, gsd: float, rng: np.random.Generator
) -> tuple[Image.Image, str]:
    side = IMAGE_SIDE * SUPERSAMPLING
    ground = rng.normal(115, 10, (6, 6, 1)) + rng.normal(0, 3, (6, 6, 3))
    canvas = Image.fromarray(ground.astype(np.uint8)).resize((side, side))
    pen = ImageDraw.Draw(canvas)
    labels = []
    for fleet, stand in zip(parked, rng.permutation(rows**2)):
        airframe = fleet.airframes[rng.integers(len(fleet.airframes))]
        size = np.array([airframe.body, airframe.wing]) / gsd
        size *= 1 + rng.normal(0, airfield.size_noise, 2)
        centre = (np.array(divmod(stand, rows)) + rng.uniform(0.4, 0.6, 2)) * IMAGE_SIDE / rows
        heading = rng.uniform(0, 2 * np.pi)
        turn = np.array([[np.cos(heading), np.sin(heading)], [-np.sin(heading), np.cos(heading)]])
        for outline, paint in (
            (WINGS, airframe.wing_paint),
            (FUSELAGE, airframe.fuselage_paint),
            (TAIL, airframe.tail_paint or airframe.fuselage_paint),
        ):
            points = (outline * size) @ turn + centre
            pen.polygon((points * SUPERSAMPLING).ravel().tolist(), fill=PAINTS[paint])
        labelled = size * (1 + rng.normal(0, airframe.label_noise or airfield.label_noise, 2))
        labelled += rng.normal(0, airfield.label_noise_px, 2)
        corners = " ".join(f"{x:.2f}" for x in ((BOX * labelled) @ turn + centre).ravel())
        labels.append(f"{corners} {fleet.name} 0\n")
    pixels = np.asarray(canvas.reduce(SUPERSAMPLING))
    pixels = pixels * rng.uniform(0.85, 1.1) + rng.normal(0, 6, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), "".join(labels)
