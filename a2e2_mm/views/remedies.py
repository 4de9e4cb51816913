"""Planned remedies and their comparison, as text and as folders."""

from __future__ import annotations

import math
import shlex
from pathlib import Path
from typing import Any, Mapping, Sequence

from a2e2_mm.evidence.archive import FORMAT_VERSION
from a2e2_mm.remedies.comparison import Comparison, Observation
from a2e2_mm.remedies.plan import Remedy
from a2e2_mm.remedies.predictions import PREDICTIONS_FILE, as_records
from a2e2_mm.staging import staged
from a2e2_mm.views.csv_view import write_csv
from a2e2_mm.views.formatting import number
from a2e2_mm.views.glossary import GLOSSARY, GLOSSES
from a2e2_mm.views.html import write_page
from a2e2_mm.views.json_view import strict, write_json
from a2e2_mm.views.terminal import table

NOTHING_TO_DO = "No verdict calls for a remedy."
QUANTITIES = {"ap": "AP", "bias_variance": "σ²_b", "mi": "MI", "bc": "BC"}
PREDICTED = {"up": "rises", "down": "falls", "same": "stays", "shown": "–"}
COLUMNS = ("case", "quantity", "predicted", "observed", "beyond the untreated (95%)", "outcome")
FORECAST_COLUMNS = ("class", "times the data", "forecast gain in AP (90%)", "observed", "outcome")
MEANINGS = {
    "predicted": "What the verdict says that its remedy does.",
    "observed": "The value before and after the remedy.",
    "beyond the untreated (95%)": "The change, minus that of the classes or pairs with no remedy, "
    "and its 95% interval.",
}
FIND_TRAIN = (
    'TRAIN=$(python -c "import mmrotate; print(mmrotate.__path__[0])" | tail -1)'
    "/.mim/tools/train.py"
)


def remedies_text(remedies: Sequence[Remedy]) -> str:
    if not remedies:
        return NOTHING_TO_DO
    rows = [(r.case, r.source, r.action, r.config or "–") for r in remedies]
    commands = dict.fromkeys(f"  {remedy.command}" for remedy in remedies if remedy.command)
    steps = ["For the steps that no config can take:", *commands] if commands else []
    return "\n".join([table(("case", "source", "action", "config"), rows), *steps, ""])


def write_remedies_folder(
    remedies: Sequence[Remedy],
    files: Mapping[str, Any],
    cautions: Sequence[str],
    equal_length: bool,
    folder: Path,
    run_dir: Path,
) -> None:
    predictions = {r.name: as_records(r.predictions) for r in remedies if r.config}
    own_files = ("treatment", "predictions")
    summary = [{k: v for k, v in vars(r).items() if k not in own_files} for r in remedies]
    with staged(folder) as scratch:
        for name, content in files.items():
            if isinstance(content, str):
                (scratch / name).write_text(content, encoding="utf-8")
            else:
                write_json(strict(content), scratch / name)
        write_json(_document(predictions=predictions), scratch / PREDICTIONS_FILE)
        write_json(_document(remedies=summary, notes=cautions), scratch / "remedies.json")
        write_page(
            "remedies",
            scratch,
            remedies=remedies,
            cautions=cautions,
            find_train=FIND_TRAIN,
            steps={remedy.name: _steps(remedy, folder, run_dir) for remedy in remedies},
            glosses=GLOSSES,
            equal_length=equal_length,
            quantities=QUANTITIES,
            predicted=PREDICTED,
            nothing_to_do=NOTHING_TO_DO,
        )


def _steps(remedy: Remedy, folder: Path, run_dir: Path) -> tuple[str, str]:
    """The commands that train a remedy's config and judge the result."""
    after = f"work_dirs/{remedy.name}"
    train = shlex.join([str(folder / remedy.config), "--work-dir", after])
    compare = shlex.join([str(run_dir), after, "--work-dir", f"{after}/comparison"])
    return f'python "$TRAIN" {train}', f"a2e2 compare {compare}"


def comparison_text(comparison: Comparison) -> str:
    rows = [(*row[:-2], ": ".join(filter(None, row[-2:]))) for row in _rows(comparison)]
    cases = (f"{' – '.join(c.classes)} ({c.source}): {c.outcome}" for c in comparison.cases)
    tables = (COLUMNS, rows), (FORECAST_COLUMNS, _forecast_rows(comparison))
    judged, forecast = (table(columns, own) if own else "" for columns, own in tables)
    parts = [_metrics(comparison), judged, "\n".join(cases), forecast, *comparison.notes]
    return "\n\n".join(filter(None, parts)) + "\n"


def write_comparison_folder(comparison: Comparison, folder: Path) -> None:
    rows = _rows(comparison)
    with staged(folder) as scratch:
        write_json(_document(**vars(comparison)), scratch / "comparison.json")
        write_csv(scratch / "comparison.csv", (*COLUMNS, "remark"), rows)
        write_page(
            "comparison",
            scratch,
            comparison=comparison,
            metrics=_metrics(comparison),
            columns=[(title, MEANINGS.get(title, "")) for title in (*COLUMNS, "remark")],
            rows=[(case, _explained(quantity), *rest) for case, quantity, *rest in rows],
            forecast_columns=FORECAST_COLUMNS,
            forecast_rows=_forecast_rows(comparison),
        )


def _explained(term: str) -> dict[str, str | None]:
    return {"value": term, "hint": GLOSSARY.get(term)}


def _document(**parts: Any) -> Any:
    return strict({"format_version": FORMAT_VERSION, **parts})


def _metrics(comparison: Comparison) -> str:
    before, after = comparison.metrics["before"], comparison.metrics["after"]
    return "  ".join(f"{key}: {number(before[key])} → {number(after.get(key))}" for key in before)


def _rows(comparison: Comparison) -> list[tuple[str, ...]]:
    return [
        (
            " – ".join(seen.classes),
            QUANTITIES.get(seen.quantity, seen.quantity),
            PREDICTED[seen.predicted],
            f"{number(seen.before)} → {number(seen.after)}",
            _effect(seen),
            "not judged" if seen.outcome == "shown" else seen.outcome,
            seen.remark or "",
        )
        for seen in comparison.observations
    ]


def _forecast_rows(comparison: Comparison) -> list[tuple[str, ...]]:
    return [
        (
            check.name,
            f"{check.times:.1f}",
            "{:+.3f} ({:+.3f} to {:+.3f})".format(check.forecast, *check.interval),
            f"{check.observed:+.3f}",
            check.outcome,
        )
        for check in comparison.forecast
    ]


def _effect(seen: Observation) -> str:
    if math.isnan(seen.effect):
        return "–"
    values = (seen.effect, *seen.interval)
    shown = (f"{math.expm1(x):+.0%}" if seen.relative else f"{x:+.2f}" for x in values)
    return "{} ({} to {})".format(*shown)
