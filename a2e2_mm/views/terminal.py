"""The verdict table as plain text, for a terminal or a training log."""

from __future__ import annotations

import io
import shutil
from typing import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.views.formatting import VERDICT_COLUMNS, nothing_found, number, verdict_rows

MAX_INCONCLUSIVE = 10


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        grid.add_column(column, overflow="fold")
    for row in rows:
        grid.add_row(*row)
    text = io.StringIO()
    width = shutil.get_terminal_size((160, 0)).columns
    Console(file=text, width=width, markup=False, emoji=False, color_system=None).print(grid)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def as_text(diagnosis: Diagnosis) -> str:
    parts = ["  ".join(f"{key}: {_metric(value)}" for key, value in diagnosis.metrics.items())]
    if diagnosis.error_breakdown is None:
        parts.append(_sizes(diagnosis))
    rows = list(verdict_rows(diagnosis))
    shown = len(diagnosis.prescribed) + MAX_INCONCLUSIVE
    parts.append(table(VERDICT_COLUMNS, rows[:shown]) if rows else nothing_found(diagnosis))
    if len(rows) > shown:
        parts.append(f"The report has {len(rows) - shown} more inconclusive cases.")
    if breakdown := diagnosis.error_breakdown:
        shares = ", ".join(f"{name} {count}" for name, count in breakdown.items())
        parts.append(f"All {sum(breakdown.values())} errors: {shares}.")
    parts.append("\n".join(f"- {note}" for note in diagnosis.notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def _metric(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value)


def _sizes(diagnosis: Diagnosis) -> str:
    sides = f"{', '.join(diagnosis.measurements.sizes.axis_names)} ({diagnosis.geometry.unit})"
    rows = (
        (row.name, *map(number, (row.count, row.size_mean, row.cv, row.excess_cv)))
        for row in diagnosis.classes
    )
    return table(("class", "objects", sides, "CV", "excess CV"), rows)
