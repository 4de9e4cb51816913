"""``a2e2 evaluate``: diagnose any model from its saved detections, with no config or checkpoint."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Sequence, get_args

from a2e2_mm.commands.report import diagnose_into
from a2e2_mm.commands.saved_evidence import read_evidence
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import ApRule
from a2e2_mm.labels.names import as_classes
from a2e2_mm.settings import MODEL_SETTINGS, PathLike, Settings
from a2e2_mm.staging import claim


def evaluate_detections(
    labels: PathLike,
    results: PathLike,
    work_dir: PathLike | None = None,
    *,
    train_labels: PathLike | None = None,
    images: PathLike | None = None,
    classes: Sequence[str] | None = None,
    image_list: PathLike | None = None,
    ap_rule: ApRule | None = None,
    **options: Any,
) -> Diagnosis:
    """AP, prices, suspected labels, sizes and verdicts, from label files and a file of results.

    Args:
        labels: The labels of the images that the model was run on, in any label format.
        results: The saved detections. docs/evaluate.md lists the formats.
        work_dir: Where to write the report. Without it, nothing is written.
        train_labels: The labels that the model was trained on.
        images: A folder that holds the images, if they do not lie beside the labels.
        classes: The model's class names in its own order, where ``results`` has only numbers.
        image_list: A text file that names the images that were run, in order.
        ap_rule: "11-point", "area" or "coco". The default is that of the tool that wrote the file.
        options: The fields of ``Settings`` that need no model.
    """
    settings = Settings.from_options(options)
    if unusable := [name for name in MODEL_SETTINGS if name in options]:
        raise A2E2Error(f"{unusable[0]} takes the model: use `a2e2 diagnose`.")
    if ap_rule not in (None, *get_args(ApRule)):
        raise A2E2Error(f"ap_rule must be one of {', '.join(get_args(ApRule))}, not {ap_rule!r}.")
    if work_dir is not None:
        claim(Path(work_dir), "diagnosis.json")
    evidence = read_evidence(
        Path(labels),
        Path(results),
        train_labels=None if train_labels is None else Path(train_labels),
        images=None if images is None else Path(images),
        classes=as_classes(classes or ()),
        image_list=None if image_list is None else Path(image_list),
    )
    run = replace(evidence.run, ap_rule=ap_rule or evidence.run.ap_rule)
    return diagnose_into(work_dir, replace(evidence, settings=settings, run=run))
