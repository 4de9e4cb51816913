"""Everything that a diagnosis reads. With this file, it can be redone without the model."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from a2e2_mm.evidence import archive
from a2e2_mm.evidence.config_source import ConfigSource, without_credentials
from a2e2_mm.evidence.moved import follow_move
from a2e2_mm.evidence.posterior import CloseCalls, Fit
from a2e2_mm.labels.annotations import Annotations
from a2e2_mm.settings import Settings

EVIDENCE_FILE = "evidence.npz"
ApRule = Literal["11-point", "area", "coco"]


@dataclass(frozen=True)
class Boxes:
    """N boxes in image order: 4 columns (x1 y1 x2 y2), 5 (x y w h angle) or 8 (corners)."""

    image: np.ndarray  # (N,) in the annotations
    label: np.ndarray  # (N,)
    box: np.ndarray  # (N, 4 | 5 | 8)


@dataclass(frozen=True)
class Truth(Boxes):
    """The evaluated split's objects, as the same kind of box as the detections."""

    ignored: np.ndarray  # (N,)
    row: np.ndarray  # (N,) in the annotations


@dataclass(frozen=True)
class Detections(Boxes):
    score: np.ndarray  # (N,)
    roi: np.ndarray  # (N,) the row in `Rois`, or -1 with no posterior


@dataclass(frozen=True)
class Rois:
    """The R distinct RoIs behind the detections, over the C classes without background."""

    image: np.ndarray  # (R,)
    logits: np.ndarray  # (R, C)
    variance: np.ndarray  # (R, C) of the logits
    sampled_total: np.ndarray  # (R, C) from the M samples, of the top-1 class against each class
    sampled_mi: np.ndarray  # (R, C)

    @classmethod
    def from_format_1(cls, variance: np.ndarray, **columns: Any) -> Rois:
        """It also held the variances under a weaker and a stronger prior."""
        return cls(variance=variance[:, 0], **columns)


@dataclass(frozen=True)
class ObjectViews:
    """How the model sees K labelled boxes of the training and evaluated splits, each as an RoI."""

    row: np.ndarray  # (K,) in the annotations, ascending
    features: np.ndarray  # (K, D) the classifier's input, turned onto its main directions if wide
    logits: np.ndarray  # (K, C + 1) background last
    regressed: np.ndarray  # (K, 4, 2) where the model moves the box, or NaN if that is not known


@dataclass(frozen=True)
class Run:
    """Where the evidence came from."""

    split: str | None = None
    step: int = 0  # The epoch, or the iteration where logs go by iteration.
    iterations: int = 0
    checkpoint: str | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    no_posterior: str | None = None  # Why there is none.
    config: ConfigSource | None = None  # For remedies to inherit.
    ap_rule: ApRule = "11-point"  # How the user's metric matches and integrates.

    def __post_init__(self) -> None:
        if self.checkpoint:
            object.__setattr__(self, "checkpoint", without_credentials(self.checkpoint))

    @classmethod
    def from_format_1(cls, eleven_point_ap: bool, config: str | None, **fields: Any) -> Run:
        """It holds the text of the whole config, with its secrets."""
        source = ConfigSource.from_text(config) if config else None
        return cls(config=source, ap_rule="11-point" if eleven_point_ap else "area", **fields)


@dataclass(frozen=True)
class Evidence:
    annotations: Annotations
    settings: Settings = field(default_factory=Settings)
    run: Run = field(default_factory=Run)
    truth: Truth | None = None
    detections: Detections | None = None
    fit: Fit | None = None
    rois: Rois | None = None
    objects: ObjectViews | None = None
    train_detections: Detections | None = None  # On the fitted images, where no label lies.

    def save(self, path: Path) -> None:
        archive.save(self, path)

    @classmethod
    def load(cls, path: Path) -> Evidence:
        """``path`` is the file, or the run's directory."""
        parts = (Annotations, Settings, Run, Truth, Detections, Fit, CloseCalls, Rois, ObjectViews)
        file = path if path.is_file() else path / EVIDENCE_FILE
        evidence = archive.load(file, cls, ConfigSource, *parts)
        return replace(evidence, annotations=follow_move(evidence.annotations, file.parent))
