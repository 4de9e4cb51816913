"""A run's directory: the diagnosis in every stored view, and the evidence to redo it from."""

from __future__ import annotations

from pathlib import Path

from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.evidence.posterior import POSTERIOR_FILE, Posterior
from a2e2_mm.evidence.records import EVIDENCE_FILE
from a2e2_mm.staging import staged
from a2e2_mm.views.csv_view import write_tables
from a2e2_mm.views.figures import FIGURES, save_figures
from a2e2_mm.views.html import write_report
from a2e2_mm.views.json_view import as_document, write_json


def write_directory(diagnosis: Diagnosis, folder: Path, posterior: Posterior | None = None) -> None:
    document = as_document(diagnosis)
    with staged(folder) as scratch:
        if posterior is not None:
            posterior.save(scratch / POSTERIOR_FILE)
        diagnosis.measurements.evidence.save(scratch / EVIDENCE_FILE)
        write_json(document, scratch / "diagnosis.json")
        write_tables(document, scratch)
        figures = save_figures(diagnosis, scratch / "figures")
        write_report(diagnosis, document, figures, scratch)
    for outdated in set(FIGURES) - set(figures):
        for suffix in ("png", "pdf"):
            (folder / "figures" / f"{outdated}.{suffix}").unlink(missing_ok=True)
