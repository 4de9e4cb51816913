"""Self-contained pages. Every value is escaped, and nothing is fetched."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.views.crops import Cropper, data_uri
from a2e2_mm.views.formatting import nothing_found, number

REPORT_FILE = "report.html"
MAX_CARDS = 40
MAX_PAIR_ROWS = 700


def write_page(template: str, folder: Path, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("a2e2_mm.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    page = environment.get_template(f"{template}.html.jinja").render(**values)
    (folder / REPORT_FILE).write_text(page, encoding="utf-8")


def file_uri(path: Path) -> str:
    return data_uri(path.read_bytes(), "png" if path.suffix == ".png" else "jpeg")


def write_report(
    diagnosis: Diagnosis, document: dict[str, Any], figures: list[str], folder: Path
) -> None:
    cropper = Cropper(diagnosis)
    pairs = sorted(document["pairs"], key=lambda pair: (-(pair["errors"] or 0), -(pair["bc"] or 0)))
    write_page(
        "diagnosis",
        folder,
        diagnosis=diagnosis,
        document=document,
        cards=[(verdict, cropper.groups(verdict)) for verdict in diagnosis.verdicts[:MAX_CARDS]],
        figures={name: file_uri(folder / "figures" / f"{name}.png") for name in figures},
        pairs=pairs[:MAX_PAIR_ROWS],
        axis_names=diagnosis.measurements.sizes.axis_names,
        nothing_found=nothing_found(diagnosis),
    )
