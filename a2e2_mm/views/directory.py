"""A run's directory: the diagnosis in every stored view, and the evidence to redo it from."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from a2e2_mm.diagnosis.forecast import FORECAST_FILE
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.errors import A2E2Error
from a2e2_mm.evidence.archive import flattened
from a2e2_mm.evidence.posterior import POSTERIOR_FILE, Posterior
from a2e2_mm.evidence.records import EVIDENCE_FILE, Evidence
from a2e2_mm.staging import set_aside, staged
from a2e2_mm.views.report import write_diagnosis

PLACES = ("annotations.image_paths", "annotations.label_files")


def write_directory(diagnosis: Diagnosis, folder: Path, posterior: Posterior | None = None) -> None:
    evidence = diagnosis.measurements.evidence
    saved = save_evidence(evidence, folder, posterior)
    with staged(folder) as scratch:
        if not saved:
            evidence.save(scratch / EVIDENCE_FILE)  # Its settings change together with the views.
        if diagnosis.forecast:
            diagnosis.forecast.save(scratch)
        write_diagnosis(diagnosis, scratch, folder)


def save_evidence(evidence: Evidence, folder: Path, posterior: Posterior | None = None) -> bool:
    """Store the long work before anything is made from it. False if the folder has it already.

    An earlier diagnosis that cannot be made again from this evidence is set aside.
    """
    same, why = _same_observations(evidence, folder), None
    if not same and (folder / EVIDENCE_FILE).exists():
        why = "they are of another model or other labels"
    elif same and same.settings.gsd not in (None, evidence.settings.gsd):
        why = "they hold another GSD"
    elif same and posterior is None:
        return False
    with staged(folder) as scratch:
        evidence.save(scratch / EVIDENCE_FILE)
        if posterior is not None:
            posterior.save(scratch / POSTERIOR_FILE)
        if why:
            still_valid = [POSTERIOR_FILE, FORECAST_FILE] if same else []
            set_aside(folder, why, also=(EVIDENCE_FILE, POSTERIOR_FILE), but=still_valid)
    return True


def _same_observations(evidence: Evidence, folder: Path) -> Evidence | None:
    """The folder's evidence, if it has the same arrays, wherever its files lay."""
    try:
        stored = Evidence.load(folder)
    except A2E2Error:
        return None
    old, new = flattened(stored)[1], flattened(evidence)[1]
    same = old.keys() == new.keys() and all(
        np.array_equal(old[name], new[name], equal_nan=old[name].dtype.kind == "f")
        for name in old.keys() - PLACES
    )
    return stored if same else None
