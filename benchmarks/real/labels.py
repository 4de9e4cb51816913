"""A real set's labels in memory, to be changed and written out again as DOTA text."""

from __future__ import annotations

from pathlib import Path
from typing import Dict, List, NamedTuple

import numpy as np

SETS = ("sonar", "nwpu", "simd")
SPLITS = ("train", "val")
RUN_LENGTH = {"sonar": 25}  # Video frames in a row that stay in one split.


class Label(NamedTuple):
    corners: tuple[float, ...]
    name: str


Labels = Dict[str, List[Label]]  # By image name, in the order of the file's lines.


def read_split(data: Path, name: str, split: str) -> Labels:
    """``data/NAME/SPLIT`` holds ``annfiles/`` and ``images/``."""
    labels = {}
    for path in sorted((data / name / split / "annfiles").glob("*.txt")):
        lines = map(str.split, path.read_text().splitlines())
        labels[path.stem] = [Label(tuple(map(float, line[:8])), line[8]) for line in lines]
    if not labels:
        raise SystemExit(f"There are no labels in {data / name / split / 'annfiles'}.")
    return labels


def write_split(labels: Labels, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for image, objects in labels.items():
        lines = (" ".join(f"{x:.1f}" for x in corners) + f" {n} 0\n" for corners, n in objects)
        (folder / f"{image}.txt").write_text("".join(lines))


def deal_again(data: Path, name: str, seed: int, folder: Path) -> None:
    """Link the set's files into ``folder/NAME``, with as many images drawn anew for validation."""
    images = sorted((data / name).resolve().glob("*/images/*"), key=lambda image: image.name)
    run = np.arange(len(images)) // RUN_LENGTH.get(name, 1)
    turn = np.random.default_rng(seed).permutation(run[-1] + 1)[run]
    validated = turn < np.sort(turn)[sum(image.parts[-3] == "val" for image in images)]
    for image, held_out in zip(images, validated):
        for file in (image, image.parents[1] / "annfiles" / f"{image.stem}.txt"):
            link = folder / name / ("val" if held_out else "train") / file.parent.name / file.name
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.is_symlink():
                link.symlink_to(file)


def share_of(labels: Labels, share: float) -> Labels:
    """A random share of the images. A smaller share lies within every larger one."""
    chosen = np.random.default_rng(0).permutation(sorted(labels))[: round(share * len(labels))]
    return {image: labels[image] for image in sorted(chosen.tolist())}


def classes_in(*splits: Labels) -> tuple[str, ...]:
    names = {label.name for labels in splits for objects in labels.values() for label in objects}
    return tuple(sorted(names))
