"""What the user's own metrics say about how detections are to be scored."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any, Mapping

from mmdet.evaluation import CocoMetric, VOCMetric

from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import ApRule, Run
from a2e2_mm.plugin.runtime.loading import explained
from a2e2_mm.settings import Settings


def settings_for(
    evaluator: Any, of_hook: Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> Settings:
    """The metric's lowest IoU threshold is the default. The hook's options come above it, then
    those of an ``A2E2Evaluator``, then ``overrides``."""
    metric = _ap_metric(evaluator)
    default = {"iou_threshold": float(min(metric.iou_thrs))} if metric else {}
    of_evaluator = getattr(evaluator, "options", {})
    return Settings.from_options({**default, **of_hook, **of_evaluator, **(overrides or {})})


def scored(run: Run, evaluator: Any, values: Mapping[str, Any]) -> Run:
    """``run`` with the metrics' values, and their rule for AP."""
    plain = {key: float(v) if isinstance(v, Real) else str(v) for key, v in values.items()}
    return replace(run, metrics=plain, ap_rule=_ap_rule(_ap_metric(evaluator)))


def _ap_rule(metric: Any) -> ApRule:
    if isinstance(metric, CocoMetric):
        return "coco"
    if isinstance(metric, VOCMetric):
        return "11-point" if metric.eval_mode == "11points" else "area"
    return "11-point" if getattr(metric, "use_07_metric", False) else "area"


def check_pipeline(evaluator: Any, dataset: Any, split: str) -> None:
    """Load one image now. A metric that gets no labels would fail only after the whole pass."""
    with explained(f"The first image of {split}_dataloader does not load"):
        sample = dataset[0]["data_samples"]
    sample = sample[0] if isinstance(sample, list) else sample  # Test-time augmentation.
    metric = _ap_metric(evaluator)
    reads_own_labels = getattr(metric, "_coco_api", None) is not None
    if metric is None or reads_own_labels or _only_formats(metric):
        return
    if "labels" not in sample.get("gt_instances", ()):
        raise A2E2Error(
            f"The pipeline of {split}_dataloader loads no labels, and {type(metric).__name__} "
            "needs them. Add LoadAnnotations to it, as in a stock val_pipeline."
        )


def _only_formats(metric: Any) -> bool:
    return getattr(metric, "format_only", False) or getattr(metric, "merge_patches", False)


def _ap_metric(evaluator: Any) -> Any:
    """The first metric that matches boxes by IoU, if there is one."""
    return next((m for m in getattr(evaluator, "metrics", ()) if hasattr(m, "iou_thrs")), None)
