"""A diagnosis as plain text for a terminal or a training log: where mAP goes, why, what to do."""

from __future__ import annotations

import io
import shutil
from pathlib import Path
from typing import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from a2e2_mm.diagnosis.forecast import Forecast
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.views import formatting as say
from a2e2_mm.views.glossary import GLOSSES, LOSSES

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


def as_text(diagnosis: Diagnosis, folder: Path | None = None) -> str:
    """``folder`` is the run's, for the command to copy. Without it, the command says DIR."""
    metrics = "  ".join(f"{key}: {_metric(value)}" for key, value in diagnosis.metrics.items())
    body = _three_questions(diagnosis, folder) if diagnosis.losses else _labels_only(diagnosis)
    notes = "\n".join(f"- {note}" for note in say.other_notes(diagnosis))
    return "\n\n".join(filter(None, [metrics, *body, notes])) + "\n"


def _three_questions(diagnosis: Diagnosis, folder: Path | None) -> Iterator[str]:
    losses = sorted(diagnosis.losses, key=lambda loss: -loss.map_gain)
    rows = ((x.kind, f"{x.errors:,}", say.gain(x.map_gain), LOSSES[x.kind].meaning) for x in losses)
    yield f"Where does the mAP of {diagnosis.mean_ap:.3f} go? {say.UPPER_BOUNDS}"
    yield table(("kind of error", "errors", "mAP gain", "meaning"), rows)
    yield "Why?" if diagnosis.verdicts else f"Why? {say.nothing_found(diagnosis)}"
    yield from _verdicts(diagnosis)
    if findings := say.label_findings(diagnosis):
        yield f"{findings} Review them in the report, or in label_issues.csv."
    if (at := say.first_step(diagnosis)) is not None:
        first = diagnosis.verdicts[at]
        stake = f"Up to {say.gain(first.map_gain)} mAP is at stake."
        stake += " This verdict is unstable." if first.unstable else ""
        yield f"What should I do first? {say.case_name(first)}: {first.remedy}. {stake}"
        if first.command:
            yield f"    {say.command_in(first.command, folder)}"
        if at:
            yield say.also(diagnosis.verdicts[0])
    if diagnosis.forecast:
        yield from _forecast(diagnosis.forecast)


def _forecast(forecast: Forecast) -> Iterator[str]:
    yield f"{say.forecast_headline(forecast)} Each range is a 90% interval."
    for title, outlooks in (
        ("AP of the class", forecast.classes),
        ("mAP, by pair", forecast.pairs),
    ):
        rows = [
            (
                " – ".join(o.classes),
                f"{o.objects:,}",
                *(say.outlook_gain(o, n)[1] for n in say.FORECAST_TIMES),
            )
            for o in outlooks
        ]
        columns = (
            title,
            "training objects",
            *(f"at {n} times the data" for n in say.FORECAST_TIMES),
        )
        yield table(columns, rows) if rows else ""
    rows = [
        (share.name, f"{share.objects:,}", say.gain(share.map_gain)) for share in forecast.budget
    ]
    yield table(("label more of", "new objects", "mAP gain"), rows) if rows else ""


def _labels_only(diagnosis: Diagnosis) -> Iterator[str]:
    why = diagnosis.geometry.size_verdicts_withheld
    yield say.label_headline(diagnosis) + (f": {why}." if why else ".")
    sides = f"{', '.join(diagnosis.measurements.sizes.axis_names)} ({diagnosis.geometry.unit})"
    rows = (
        (row.name, *map(say.number, (row.count, row.size_mean, row.cv, row.excess_cv)))
        for row in diagnosis.classes
    )
    yield table(("class", "objects", sides, "CV", "excess CV"), rows)
    yield from _verdicts(diagnosis)


def _verdicts(diagnosis: Diagnosis) -> Iterator[str]:
    rows = list(say.verdict_rows(diagnosis))
    shown = len(diagnosis.prescribed) + MAX_INCONCLUSIVE
    if rows:
        yield table(say.VERDICT_COLUMNS, rows[:shown])
        sources = dict.fromkeys(verdict.source for verdict in diagnosis.verdicts)
        yield "\n".join(f"{source}: {GLOSSES[source]}" for source in sources)
    if len(rows) > shown:
        yield f"The report has {say.counted(len(rows) - shown, 'more inconclusive case')}."


def _metric(value: object) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value)
