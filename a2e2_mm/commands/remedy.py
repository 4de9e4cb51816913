"""``a2e2 remedy`` and ``a2e2 compare``: act on the verdicts, and check what that did."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Mapping

import numpy as np

from a2e2_mm.console import warn
from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.diagnosis.forecast import Forecast
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.remedies import configs
from a2e2_mm.remedies.comparison import Comparison, compare
from a2e2_mm.remedies.plan import Planner, Remedy
from a2e2_mm.remedies.predictions import Prediction, from_records, predictions_for, read_predictions
from a2e2_mm.settings import PathLike
from a2e2_mm.staging import claim, edited_files, set_aside
from a2e2_mm.views.formatting import command_in
from a2e2_mm.views.remedies import write_comparison_folder, write_remedies_folder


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
    folder, source = Path(work_dir), configs.usable_source(evidence, Path(run_dir))
    claim(folder, "remedies.json")
    inherited_from = [Path(path).resolve().parent for path in source.hashes]
    if (folder / "remedies.json").exists() and folder.resolve() in inherited_from:
        raise A2E2Error(f"{folder} holds the config of {run_dir}. Choose another --work-dir.")
    remedies = Planner(diagnose(evidence), times, images).remedies(split_at or {}, control_class)
    remedies = [replace(r, command=command_in(r.command, Path(run_dir))) for r in remedies]
    files = configs.config_files(evidence, source, remedies, equal_length)
    if edited := edited_files(folder):
        # A config works only beside its base and its tables, so they all go together.
        set_aside(folder, f"{edited[0]} may hold edits of your own")
    cautions = configs.cautions(source)
    write_remedies_folder(remedies, files, cautions, equal_length, folder, Path(run_dir))
    for caution in cautions:
        warn(caution)
    return remedies


def compare_runs(
    before: PathLike,
    after: PathLike,
    work_dir: PathLike | None = None,
    *,
    predictions: PathLike | None = None,
) -> Comparison:
    """Judge the predictions in a file, else those of AFTER's remedy, else BEFORE's verdicts.

    A forecast in BEFORE is checked for each class that has more training objects in AFTER.
    """
    old, new = Evidence.load(Path(before)), Evidence.load(Path(after))
    if work_dir is not None:
        claim(Path(work_dir), "comparison.json")
    forecast = Forecast.load(Path(before))
    comparison = compare(old, new, _predictions(old, new, predictions), forecast)
    if not comparison.cases and not comparison.forecast:
        raise A2E2Error("Nothing was predicted to move: AFTER treats none of BEFORE's verdicts.")
    if work_dir is not None:
        write_comparison_folder(comparison, Path(work_dir))
    return comparison


def _predictions(before: Evidence, after: Evidence, file: PathLike | None) -> list[Prediction]:
    applied = (after.run.config and after.run.config.remedy) or {}
    if file is not None:
        return read_predictions(Path(file), applied.get("name"))
    if applied:
        return from_records(applied.get("predictions"), "AFTER's config")
    diagnosis = diagnose(before)
    # With no record of a remedy, what differs between the runs shows which verdicts were acted on.
    sources = ["collapsed", "contested"]
    if not np.array_equal(before.annotations.label, after.annotations.label):
        sources += ["mislabelled", "unlabelled"]
    if after.run.iterations > before.run.iterations:
        sources += ["undertrained"]
    treated = [verdict for verdict in diagnosis.verdicts if verdict.source in sources]
    return predictions_for(treated, diagnosis.verdicts)
