"""The work of each command that needs no model, as a function."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence, Union

from a2e2_mm.diagnosis import diagnose
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence import EVIDENCE_FILE, Evidence
from a2e2_mm.labels.formats import read_labels
from a2e2_mm.labels.gsd import read_gsd
from a2e2_mm.labels.images import with_image_paths
from a2e2_mm.remedies import configs
from a2e2_mm.remedies.comparison import Comparison, compare
from a2e2_mm.remedies.config_text import read_config
from a2e2_mm.remedies.plan import Planner, Remedy
from a2e2_mm.remedies.predictions import Prediction, from_records, predictions_for, read_predictions
from a2e2_mm.result import Diagnosis
from a2e2_mm.settings import MODEL_SETTINGS, Settings
from a2e2_mm.staging import claim
from a2e2_mm.views.directory import write_directory
from a2e2_mm.views.remedies import write_comparison_folder, write_remedies_folder

PathLike = Union[str, "os.PathLike[str]"]


def diagnose_labels(
    paths: PathLike | Iterable[PathLike],
    work_dir: PathLike | None = None,
    *,
    label_format: str | None = None,
    classes: Sequence[str] | None = None,
    **options: Any,
) -> Diagnosis:
    """BC, CV and risks from label files alone. ``options`` are the fields of ``Settings``."""
    settings = Settings.from_options(options)
    listed = [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)
    annotations = read_labels(map(Path, listed), label_format, classes)
    if not len(annotations.label):
        raise A2E2Error(f"There is no box in {', '.join(map(str, listed))}.")
    if work_dir is not None:
        claim(Path(work_dir), "diagnosis.json")
        annotations = with_image_paths(annotations)
        if (Path(work_dir) / EVIDENCE_FILE).exists() and Evidence.load(Path(work_dir)).run.split:
            raise A2E2Error(f"{work_dir} holds a model's diagnosis. Choose another --work-dir.")
    return _diagnose_into(work_dir, Evidence(annotations, settings))


def rediagnose(run_dir: PathLike, work_dir: PathLike | None = None, **options: Any) -> Diagnosis:
    """Verdicts and report again from stored evidence, in place unless ``work_dir`` is given."""
    evidence = Evidence.load(Path(run_dir))
    settings = Settings.from_options({**vars(evidence.settings), **options})
    for name in MODEL_SETTINGS:
        if getattr(settings, name) != getattr(evidence.settings, name):
            raise A2E2Error(f"Changing {name} takes the model: run `a2e2 diagnose` again.")
    claim(Path(work_dir or run_dir), "diagnosis.json")
    return _diagnose_into(work_dir or run_dir, replace(evidence, settings=settings))


def _diagnose_into(work_dir: PathLike | None, evidence: Evidence) -> Diagnosis:
    gsd = read_gsd(evidence.settings.gsd, evidence.annotations)
    diagnosis = diagnose(replace(evidence, settings=replace(evidence.settings, gsd=gsd)))
    if work_dir is not None:
        write_directory(diagnosis, Path(work_dir))
    return diagnosis


def write_remedies(
    run_dir: PathLike,
    work_dir: PathLike,
    *,
    times: int = 10,
    images: int | None = None,
    split_at: Mapping[str, float] | None = None,
    control_class: str | None = None,
    equal_length: bool = False,
) -> list[Remedy]:
    """Write a config for each verdict that training can act on, and what it should move."""
    evidence = Evidence.load(Path(run_dir))
    if evidence.detections is None or "train" not in evidence.annotations.split:
        raise A2E2Error(f"{run_dir} has no scored model with a training set, so nothing to treat.")
    claim(Path(work_dir), "remedies.json")
    remedies = Planner(diagnose(evidence), times, images).remedies(split_at or {}, control_class)
    files = configs.config_files(evidence, remedies, equal_length)
    write_remedies_folder(remedies, files, equal_length, Path(work_dir))
    return remedies


def compare_runs(
    before: PathLike,
    after: PathLike,
    work_dir: PathLike | None = None,
    *,
    predictions: PathLike | None = None,
) -> Comparison:
    """Judge the predictions in a file, else those of AFTER's remedy, else BEFORE's verdicts."""
    old, new = Evidence.load(Path(before)), Evidence.load(Path(after))
    comparison = compare(old, new, _predictions(old, new, predictions))
    if not comparison.cases:
        raise A2E2Error("Nothing was predicted to move: BEFORE has no collapsed or contested case.")
    if work_dir is not None:
        claim(Path(work_dir), "comparison.json")
        write_comparison_folder(comparison, Path(work_dir))
    return comparison


def _predictions(before: Evidence, after: Evidence, file: PathLike | None) -> list[Prediction]:
    applied = read_config(after.run.config or "{}").get(configs.REMEDY_KEY, {})
    if file is not None:
        return read_predictions(Path(file), applied.get("name"))
    if applied:
        return from_records(applied.get("predictions"), "AFTER's config")
    diagnosis = diagnose(before)
    return predictions_for(diagnosis.reducible, diagnosis.verdicts)
