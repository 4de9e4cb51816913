"""Write every stored view of a diagnosis: JSON, tables, figures and the page."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

import numpy as np

from a2e2_mm.console import warn
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.views import formatting
from a2e2_mm.views.csv_view import write_tables
from a2e2_mm.views.figures import FIGURES, save_figures
from a2e2_mm.views.gallery import Gallery
from a2e2_mm.views.glossary import GLOSSES, LOSSES
from a2e2_mm.views.groups import groups_of, verdict_keys
from a2e2_mm.views.html import write_page
from a2e2_mm.views.json_view import as_document, write_json
from a2e2_mm.views.page_tables import page_tables
from a2e2_mm.views.pictures import NOT_FOUND, UNREADABLE


def write_diagnosis(diagnosis: Diagnosis, scratch: Path, folder: Path) -> None:
    """Write into ``scratch``. The commands on the page name ``folder``, where the files will be."""
    document = as_document(diagnosis)
    write_json(document, scratch / "diagnosis.json")
    write_tables(diagnosis, document, scratch)
    figures = save_figures(diagnosis, scratch / "figures")
    groups = groups_of(diagnosis)
    gallery = Gallery(diagnosis, groups)
    warnings = list(_image_warnings(diagnosis, gallery.problems, folder))
    for warning in warnings:
        warn(warning)
    measurements = diagnosis.measurements
    write_page(
        "diagnosis",
        scratch,
        diagnosis=diagnosis,
        document=document,
        place=folder,
        tables=page_tables(diagnosis, groups),
        figures={name: (scratch / "figures" / name, FIGURES[name]) for name in figures},
        groups=groups,
        gallery=gallery.data(),
        verdict_groups=[
            [key for key in verdict_keys(number, verdict, measurements) if key in groups]
            for number, verdict in enumerate(diagnosis.verdicts, 1)
        ],
        warnings=warnings,
        glosses=GLOSSES,
        kinds=LOSSES,
        say=formatting,
    )


def _image_warnings(diagnosis: Diagnosis, problems: dict[int, str], folder: Path) -> Iterator[str]:
    labels = diagnosis.measurements.evidence.annotations
    paths = np.where(labels.image_paths == "", labels.image_names, labels.image_paths)
    command = formatting.command_in("a2e2 report DIR --images FOLDER", folder)
    for problem, advice in (
        (NOT_FOUND, f"were not found, such as {{}}. To show their objects, run: {command}"),
        (UNREADABLE, "could not be read, such as {}. Their objects have no picture."),
    ):
        if images := [image for image, own in problems.items() if own == problem]:
            yield f"Some images ({len(images):,}) " + advice.replace("{}", paths[images[0]], 1)
