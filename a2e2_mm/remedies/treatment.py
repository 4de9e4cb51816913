"""What a remedy does to the training set. The user's images and labels stay as they are."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Sequence

from a2e2_mm.errors import A2E2Error
from a2e2_mm.labels.text import read_json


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

    @classmethod
    def load(cls, path: str) -> Treatment:
        content = read_json(path)
        try:
            return cls(
                dict(content["repeats"]), [SubType(**entry) for entry in content["sub_types"]]
            )
        except (KeyError, TypeError):
            raise A2E2Error(f"{path} is not a treatment from `a2e2 remedy`.") from None


def image_keys(paths: Sequence[str]) -> list[str]:
    """Paths below their common folder, so that they hold on another machine.

    >>> image_keys(["/data/a/1.png", "/data/b/1.png"])
    ['a/1.png', 'b/1.png']
    """
    root = os.path.commonpath(list({str(PurePath(path).parent) for path in paths}))
    return [PurePath(path).relative_to(root).as_posix() for path in paths]
