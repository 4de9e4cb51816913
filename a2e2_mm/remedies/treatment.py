"""What a remedy does to the training set. The user's images and labels stay as they are."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Sequence


@dataclass(frozen=True)
class SubType:
    """A new class, split from ``parent``. Objects go by their position among an image's labels."""

    name: str
    parent: int
    objects: dict[str, list[int]]


@dataclass(frozen=True)
class Treatment:
    """Images go by ``image_keys``."""

    repeats: dict[str, int] = field(default_factory=dict)
    sub_types: list[SubType] = field(default_factory=list)


def image_keys(paths: Sequence[str]) -> list[str]:
    """Paths below their common folder, so that they hold on another machine.

    >>> image_keys(["/data/a/1.png", "/data/b/1.png"])
    ['a/1.png', 'b/1.png']
    """
    root = os.path.commonpath(list({str(PurePath(path).parent) for path in paths}))
    return [PurePath(path).relative_to(root).as_posix() for path in paths]
