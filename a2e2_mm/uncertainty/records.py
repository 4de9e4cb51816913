"""What the split is computed from. N is detections, C classes and D the regressor's inputs."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Sequence, TypeVar

import numpy as np

from a2e2_mm.evidence import archive

HELD_OUT_FILE = "held_out.npz"
Columns = TypeVar("Columns")


@dataclass(frozen=True)
class Predicted:
    box: np.ndarray  # (N, 5) x, y, width, height and angle
    label: np.ndarray  # (N,)
    score: np.ndarray  # (N,)
    logits: np.ndarray  # (N, C + 1) background last
    logit_variance: np.ndarray  # (N, C + 1)
    features: np.ndarray  # (N, D)


@dataclass(frozen=True)
class Judged(Predicted):
    """Detections on labelled images, each with the object that it overlaps most."""

    scene: np.ndarray  # (N,)
    true_label: np.ndarray  # (N,) C on background
    true_box: np.ndarray  # (N, 5) NaN on background

    @property
    def right(self) -> np.ndarray:
        return self.label == self.true_label


@dataclass(frozen=True)
class Regressor:
    """The box regressor's last layer, and the features that training showed it."""

    gram: np.ndarray  # (D + 1, D + 1) summed z zᵀ with a 1 for the bias, each object counting once
    weights: np.ndarray  # (outputs, D)
    target_stds: np.ndarray  # (4,) what the box coder divides centre and size offsets by


@dataclass(frozen=True)
class HeldOut:
    """All that takes a pass of the model. Calibrating on it takes seconds."""

    fingerprint: str
    regressor: Regressor
    judged: Judged
    has_angle: bool  # Whether the labels are oriented.

    def save(self, path: Path) -> None:
        archive.save(self, path)

    @classmethod
    def load(cls, path: Path) -> HeldOut:
        return archive.load(path, cls, Regressor, Judged)


def rows_of(record: Columns, rows: Any) -> Columns:
    return type(record)(**{name: column[rows] for name, column in vars(record).items()})


def joined(records: Sequence[Any]) -> Any:
    names = [field.name for field in fields(records[0])]
    return type(records[0])(
        *(np.concatenate([getattr(r, name) for r in records]) for name in names)
    )
