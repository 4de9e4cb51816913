"""``a2e2 geometry`` and ``a2e2 report``: a diagnosis that needs no model."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Iterable, Sequence

from a2e2_mm.console import warn
from a2e2_mm.diagnosis.diagnose import diagnose
from a2e2_mm.diagnosis.forecast import Forecast
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.moved import with_images_in
from a2e2_mm.evidence.records import EVIDENCE_FILE, Evidence
from a2e2_mm.labels.export import TOOLS, export_labels
from a2e2_mm.labels.gsd import read_gsd
from a2e2_mm.labels.images import with_image_paths
from a2e2_mm.labels.reading import read_labels
from a2e2_mm.settings import MODEL_SETTINGS, PathLike, Settings
from a2e2_mm.staging import claim, staged
from a2e2_mm.views.directory import write_directory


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
    return diagnose_into(work_dir, Evidence(annotations, settings))


def rediagnose(
    run_dir: PathLike,
    work_dir: PathLike | None = None,
    *,
    images: PathLike | None = None,
    export: str | None = None,
    **options: Any,
) -> Diagnosis:
    """Verdicts and report again from stored evidence, in place unless ``work_dir`` is given.

    ``images`` is a folder that holds the run's images, if they are no longer where they were.
    ``export`` is a labelling tool, for which the images with suspected labels are written.
    """
    evidence = Evidence.load(Path(run_dir))
    if images is not None:
        evidence = replace(evidence, annotations=with_images_in(evidence.annotations, Path(images)))
    settings = Settings.from_options({**vars(evidence.settings), **options})
    for name in MODEL_SETTINGS:
        if getattr(settings, name) != getattr(evidence.settings, name):
            raise A2E2Error(f"Changing {name} takes the model: run `a2e2 diagnose` again.")
    if export not in (None, *TOOLS):
        raise A2E2Error(f"export must be one of {', '.join(TOOLS)}, not {export!r}.")
    folder, forecast = Path(work_dir or run_dir), Forecast.load(Path(run_dir))
    claim(folder, "diagnosis.json")
    diagnosis = diagnose_into(folder, replace(evidence, settings=settings), forecast)
    if export is not None:
        _export_suspects(diagnosis, export, folder / f"export-{export}")
    return diagnosis


def _export_suspects(diagnosis: Diagnosis, tool: str, folder: Path) -> None:
    images = dict.fromkeys(issue.image_index for issue in diagnosis.label_issues)
    if not images:
        warn("No label is suspected, so there is nothing to export.")
        return
    with staged(folder, result="export") as scratch:
        steps = export_labels(diagnosis.measurements.evidence.annotations, images, tool, scratch)
    warn(
        f"{folder} has the {len(images)} images with suspected labels, which label_issues.csv "
        f"lists. {steps}"
    )


def diagnose_into(
    work_dir: PathLike | None, evidence: Evidence, forecast: Forecast | None = None
) -> Diagnosis:
    gsd = read_gsd(evidence.settings.gsd, evidence.annotations)
    diagnosis = diagnose(replace(evidence, settings=replace(evidence.settings, gsd=gsd)))
    diagnosis = replace(diagnosis, forecast=forecast)
    if work_dir is not None:
        write_directory(diagnosis, Path(work_dir))
    return diagnosis
