"""The five kinds of slip, and where each is planted."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.real.labels import SPLITS, Label, Labels, classes_in, read_split, share_of

TRAINING_SHARE = 1 / 4
# Each slip, and the kind of row in label_issues.csv that finds it.
SLIPS = {
    "random": "wrong-class",
    "systematic": "wrong-class",
    "look-alike": "wrong-class",
    "deleted": "missing",
    "loosened": "loose",
}
# Shares of the labels that a slip can befall, in the order of `SLIPS`.
RATES = {"low": (0.02, 0.05, 0.05, 0.02, 0.02), "high": (0.1, 0.2, 0.2, 0.1, 0.1)}
# The first class gets the name of the second, which looks nothing like it.
SYSTEMATIC = {
    "sonar": {"chain": "bottle", "tire": "hook"},
    "nwpu": {"airplane": "harbor", "storage-tank": "ship"},
    "simd": {"boat": "truck", "airliner": "bus"},
}
# Each of the two gets the name of the other.
LOOK_ALIKES = {
    "sonar": (("can", "drink-carton"), ("bottle", "shampoo-bottle")),
    "nwpu": (("tennis-court", "basketball-court"), ("baseball-diamond", "ground-track-field")),
    "simd": (("car", "van"), ("trainer", "chartered")),
}
EDGE_MOVES = (0.05, 0.35)  # Each edge of a loosened box moves out by this share of the side.


class Plant(NamedTuple):
    slip: str
    split: str
    image: str
    line: int | None  # In the changed file. A deleted box has none.
    true: Label


def planted(data: Path, name: str, rate: str) -> tuple[dict[str, Labels], list[Plant]]:
    """The changed labels by split, and the changes. No label has more than one."""
    labels = {split: read_split(data, name, split) for split in SPLITS}
    classes = classes_in(*labels.values())
    labels["train"] = share_of(labels["train"], TRAINING_SHARE)
    rng, plants = np.random.default_rng(list(RATES).index(rate)), []
    bounds = np.cumsum(RATES[rate])
    for split, images in labels.items():
        for image, objects in images.items():
            kept = []
            for true in objects:
                slip = (*SLIPS, "none")[np.searchsorted(bounds, rng.random())]
                label = _slipped(true, slip, name, classes, rng)
                kept += [label] if label else []
                if label != true:
                    plants.append(Plant(slip, split, image, label and len(kept), true))
            images[image] = kept
    return labels, plants


def _slipped(
    true: Label, slip: str, name: str, classes: tuple[str, ...], rng: np.random.Generator
) -> Label | None:
    if slip == "deleted":
        return None
    if slip == "loosened":
        return true._replace(corners=_loosened(true.corners, rng))
    if slip == "random":
        return true._replace(name=str(rng.choice([c for c in classes if c != true.name])))
    renamed = {
        "systematic": SYSTEMATIC[name],
        "look-alike": {a: b for pair in LOOK_ALIKES[name] for a, b in (pair, pair[::-1])},
        "none": {},
    }[slip]
    return true._replace(name=renamed.get(true.name, true.name))


def _loosened(corners: tuple[float, ...], rng: np.random.Generator) -> tuple[float, ...]:
    first, second, _, last = np.reshape(corners, (4, 2))
    left, top, right, bottom = rng.uniform(*EDGE_MOVES, 4) * (-1, -1, 1, 1) + (0, 0, 1, 1)
    shares = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
    return tuple((first + shares @ np.array([second - first, last - first])).ravel().tolist())
