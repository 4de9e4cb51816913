"""A diagnosis. Tables, JSON, CSV, TensorBoard and HTML are views of it. NaN means undefined."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Tuple

from a2e2_mm.diagnosis.forecast import Forecast
from a2e2_mm.measure.label_audit import LabelIssue
from a2e2_mm.measure.losses import Loss, ShapeLoss
from a2e2_mm.measure.measurements import Measurements

XY = Tuple[float, float]
MAX_NAMED = 5  # Classes, in the title of a verdict.
# First what the paper assumes away, and then its four sources.
SOURCES = (
    "mislabelled", "unlabelled", "undertrained",
    "collapsed", "affinity", "contested", "heterogeneity",
)  # fmt: skip


@dataclass(frozen=True)
class Geometry:
    unit: str
    axes: str
    axes_reason: str
    noise_floor: XY
    noise_floor_method: str
    size_verdicts_withheld: str | None
    repeated_objects: int
    unknown_scale_images: list[str]
    zero_area_boxes: list[str]
    unread_labels: list[str]
    suspect_boxes: list[dict[str, Any]]
    reasons: dict[str, str]  # Why each undefined value is so.


@dataclass(frozen=True)
class ClassRow:
    name: str
    count: int
    train_count: int
    evaluated_count: int
    size_mean: XY
    cv: XY
    excess_cv: XY
    heterogeneity: str  # "consistent" above the floor, else "inconclusive": never "absent".
    bias_variance: float
    bias_variance_rank: float
    toward: str | None  # The class that shares most of its bias's curvature.
    positive_rois: float
    retention: float
    precision: float
    recall: float
    ap: float
    intervals: dict[str, Any]
    reasons: dict[str, str]


@dataclass(frozen=True)
class PairRow:
    a: str
    b: str
    bc: float
    mi: float
    mi_sampled: float
    total_entropy: float
    total_entropy_sampled: float
    aleatoric_entropy: float
    aleatoric_entropy_sampled: float
    tier: str | None
    rois: int
    errors: float  # A whole number, or NaN without detections.
    intervals: dict[str, Any]
    reasons: dict[str, str]


@dataclass(frozen=True)
class Fact:
    name: str
    answer: str  # "yes", "no" or "unsure"
    question: str
    measured: str


@dataclass(frozen=True)
class Verdict:
    source: str  # One of `SOURCES`, or "inconclusive".
    suspected: str | None  # The source that an inconclusive verdict leans to.
    classes: tuple[str, ...]
    metric: str
    value: float
    interval: XY
    toward: str | None
    side: int | None  # The side of the box that splits a mixed class, if one does.
    shown_by: str | None  # For affinity and heterogeneity: size, appearance or both.
    sub_types: tuple[list[int], list[int]] | None  # Annotation rows. Errors gather in the second.
    summary: str
    remedy: str  # For an inconclusive verdict, what would settle it.
    rule: str
    facts: list[Fact]
    evidence: list[str]
    counts: dict[str, Any]
    map_gain: float  # An upper bound on what its remedy gains. NaN without detections.
    command: str  # DIR stands for the run's folder. Empty where there is nothing to run.
    errors: int  # Those that it alone accounts for.
    errors_at_stake: int
    unstable: bool
    instability: list[str]
    reasons: dict[str, str]

    @property
    def case(self) -> str:
        if len(self.classes) > MAX_NAMED:
            return f"{len(self.classes)} classes"
        is_pair = len(self.classes) == 2 and self.source != "unlabelled"
        return (" – " if is_pair else ", ").join(self.classes)


@dataclass(frozen=True)
class Check:
    """One of the paper's checks. None of them drives a verdict."""

    name: str
    statistic: str
    value: float
    p_value: float
    n: int
    in_the_paper: str
    reasons: dict[str, str]


@dataclass(frozen=True)
class Diagnosis:
    metrics: dict[str, Any]
    mean_ap: float  # Our own, which the prices start from.
    losses: list[Loss]
    losses_by_shape: list[ShapeLoss]
    geometry: Geometry
    classes: list[ClassRow]
    pairs: list[PairRow]
    verdicts: list[Verdict]
    error_breakdown: dict[str, int] | None
    notes: list[str]
    tier_counts: dict[str, int]
    confusion: dict[str, Any] | None
    paper_checks: dict[str, list[Any]]
    label_issues: list[LabelIssue] = field(repr=False)
    measurements: Measurements = field(repr=False)
    forecast: Forecast | None = None

    @property
    def running(self) -> bool:
        """Whether its posterior is only an estimate from training's own RoIs."""
        fit = self.measurements.evidence.fit
        return fit is not None and fit.running

    @property
    def prescribed(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.source != "inconclusive"]

    @property
    def reducible(self) -> list[Verdict]:
        """Those that more data can help."""
        return [v for v in self.verdicts if v.source in ("collapsed", "contested")]
