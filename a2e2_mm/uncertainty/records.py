"""What the split is computed from. N is detections, C classes and D the regressor's inputs."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Sequence, TypeVar

import numpy as np

from a2e2_mm.evidence import archive

HELD_OUT_FILE = "held_out.npz"
ACTIONS = ("accept", "widen", "defer")
Columns = TypeVar("Columns")


@dataclass(frozen=True)
class Predicted:
    bboxes: np.ndarray  # (N, 4 | 5 | 8) as the detector gives them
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
class Uncertainty:
    """Box columns are x, y, width and height in pixels, and the angle in radians."""

    action: np.ndarray  # (N,) in `ACTIONS`
    risk: np.ndarray  # (N,) the chance of being wrong, which the action goes by
    calibrated_score: np.ndarray
    runner_up: np.ndarray
    total_entropy: np.ndarray
    aleatoric_entropy: np.ndarray
    epistemic_entropy: np.ndarray
    epistemic_score: np.ndarray  # BALD times novelty, as a rank among right held-out ones.
    box_aleatoric_std: np.ndarray  # (N, 5)
    box_epistemic_std: np.ndarray  # (N, 5)
    box_std: np.ndarray  # (N, 5) of both together
    box_margin: np.ndarray  # (N, 5) half of the 90% interval


@dataclass(frozen=True)
class Assessed(Uncertainty):
    """One image's detections, in its own pixels, with what picking needs of their features."""

    bboxes: np.ndarray
    box: np.ndarray
    label: np.ndarray
    score: np.ndarray
    window: np.ndarray  # (N, 4) the tile that each was found in
    class_shares: np.ndarray  # (N, C)
    embedding: np.ndarray  # (N, K) in the `FeatureSpace`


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
    sizes: np.ndarray  # (V, 2) the validation images' widths and heights
    objects_per_score: float  # Their objects, over their detections' summed scores.
    signatures: np.ndarray  # (I, S, S) of all labelled images, to know copies by
    left_out: int  # Validation images that are copies of training images.

    def save(self, path: Path) -> None:
        archive.save(self, path)

    @classmethod
    def load(cls, path: Path) -> HeldOut:
        return archive.load(path, cls, Regressor, Judged)


def rows_of(record: Columns, rows: Any) -> Columns:
    return type(record)(**{name: column[rows] for name, column in vars(record).items()})


def joined(records: Sequence[Any]) -> Any:
    # Upstream's empty results do not always have the width of its others.
    records = [record for record in records if len(record.score)] or records[:1]
    names = [field.name for field in fields(records[0])]
    return type(records[0])(
        *(np.concatenate([getattr(r, name) for r in records]) for name in names)
    )
