"""Find a run's images again, after the run and its data have been moved."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Iterator

import numpy as np

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.labels.images import IMAGE_SUFFIXES


def places_near(run_dir: Path, old: Path, least: int = 1) -> Iterator[Path]:
    """Each end of ``old``, from the longest to ``least`` parts, in the run or a folder above it."""
    homes = [run_dir.resolve(), *run_dir.resolve().parents]
    for start in range(1, len(old.parts) - least + 1):
        yield from (home.joinpath(*old.parts[start:]) for home in homes)


def follow_move(annotations: Annotations, run_dir: Path) -> Annotations:
    """Give image and label files their new paths, where their folder has moved with the run."""
    images, labels = annotations.image_paths, annotations.label_files
    return replace(
        annotations, image_paths=_followed(images, run_dir), label_files=_followed(labels, run_dir)
    )


def _followed(paths: np.ndarray, run_dir: Path) -> np.ndarray:
    parts = [path.rpartition(os.sep) for path in paths.tolist()]
    moved = {}
    for folder, name in {folder: name for folder, _, name in parts}.items():
        if Path(folder).is_absolute() and not Path(folder).exists():
            # A file's name alone is too common to go by, so its folder's name must match too.
            found = filter(Path.exists, places_near(run_dir, Path(folder, name), least=2))
            moved[folder] = str(next(found, Path(folder, name)).parent)
    if not moved:
        return paths
    return np.array([moved.get(folder, folder) + slash + name for folder, slash, name in parts])


def with_images_in(annotations: Annotations, root: Path) -> Annotations:
    """Take each image from the files of its name at any depth under ``root``.

    Splits often repeat a name. The file whose folders are named most like the old ones wins, and
    a file goes to one image only.
    """
    files = defaultdict(list)
    for folder, _, names in os.walk(root.resolve(), followlinks=True):
        for file in (Path(folder, name) for name in sorted(names)):
            if file.suffix.lower() in IMAGE_SUFFIXES:
                files[file.stem].append(file)
    paths, names = annotations.image_paths.tolist(), annotations.image_names.tolist()
    matches = [
        (-_likeness(old, split, file), image, str(file))
        for image, (old, name, split) in enumerate(zip(paths, names, annotations.split.tolist()))
        for file in files[name]
    ]
    if not matches:
        raise A2E2Error(f"{root} holds none of this run's images, such as {names[0]}.")
    placed: dict[int, str] = {}
    taken = set()
    for _, image, path in sorted(matches):
        if image not in placed and path not in taken:
            placed[image] = path
            taken.add(path)
    found = [placed.get(image, old) for image, old in enumerate(paths)]
    return replace(annotations, image_paths=np.array(found))


def _likeness(old: str, split: str, file: Path) -> int:
    return sum((Counter([*Path(old).parts, split]) & Counter(file.parts)).values())
