"""Values and sentences as every view writes them."""

from __future__ import annotations

import math
import re
import shlex
from pathlib import Path
from typing import Any, Iterator

from a2e2_mm.diagnosis.forecast import Forecast, Outlook
from a2e2_mm.diagnosis.result import Diagnosis, Verdict
from a2e2_mm.measure.losses import ShapeLoss

VERDICT_COLUMNS = ("case", "source", "mAP gain", "errors", "metric", "remedy")
UPPER_BOUNDS = "Each gain is an upper bound, and the gains do not add up."
MAX_NAMES = 4
FORECAST_TIMES = (2, 4)


def number(value: Any) -> str:
    """
    >>> [number(value) for value in (0.012345, 12.0, 2.5e-7, math.nan, (1.5, 2))]
    ['0.0123', '12', '2.5e-07', '–', '1.5, 2']
    """
    if isinstance(value, (tuple, list)):
        return ", ".join(map(number, value))
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def percent(share: float) -> str:
    return "–" if math.isnan(share) else f"{share:.0%}"


def gain(value: float) -> str:
    """
    >>> gain(0.0804), gain(-1e-9), gain(math.nan)
    ('+0.080', '+0.000', '–')
    """
    return "–" if math.isnan(value) else f"{round(value, 3) + 0.0:+.3f}"


def counted(count: int, one: str, many: str | None = None) -> str:
    """
    >>> counted(1, "error"), counted(1200, "class", "classes")
    ('1 error', '1,200 classes')
    """
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def command_in(line: str, folder: Path | None) -> str:
    """A verdict's command, with the run's folder in the place of DIR.

    >>> command_in("a2e2 remedy DIR --work-dir DIR/remedies", Path("my run"))
    "a2e2 remedy 'my run' --work-dir 'my run/remedies'"
    """
    if folder is None:
        return line
    words = (re.sub(r"^DIR(?=/|$)", lambda _: str(folder), word) for word in shlex.split(line))
    return shlex.join(words)


def band_name(band: ShapeLoss) -> str:
    span = f"{band.low:g} to {band.high:g}" if band.high else f"{band.low:g} or more"
    return f"sizes of {span} pixels" if band.by == "size" else f"aspect ratios of {span}"


def case_name(verdict: Verdict) -> str:
    if len(verdict.classes) <= MAX_NAMES:
        return verdict.case
    first, rest = verdict.classes[: MAX_NAMES - 1], verdict.classes[MAX_NAMES - 1 :]
    return f"{', '.join(first)} and {len(rest)} more classes"


def source_label(verdict: Verdict) -> str:
    label = verdict.source + (f" ({verdict.suspected}?)" if verdict.suspected else "")
    label += f" toward {verdict.toward}" if verdict.toward and not verdict.suspected else ""
    return label + (", unstable" if verdict.unstable else "")


def verdict_rows(diagnosis: Diagnosis) -> Iterator[tuple[str, ...]]:
    """The paper's Table 1, with the mAP and the errors at stake."""
    for verdict in diagnosis.verdicts:
        errors = str(verdict.errors_at_stake) if diagnosis.losses else "–"
        metric = "" if verdict.metric == "errors" else f"{verdict.metric} {number(verdict.value)}"
        source = source_label(verdict)
        yield case_name(verdict), source, gain(verdict.map_gain), errors, metric, verdict.remedy


def label_headline(diagnosis: Diagnosis) -> str:
    """What labels alone show. That they show no risk is said only where sizes could show one."""
    if diagnosis.geometry.size_verdicts_withheld:
        return "The sizes in these labels cannot be judged"
    unusual = int(diagnosis.measurements.sizes.outlier.sum())
    found = [counted(len(diagnosis.verdicts), "risk")] if diagnosis.verdicts else []
    found += [f"{counted(unusual, 'object')} of unusual size"] if unusual else []
    if not found:
        return "The sizes in these labels show no risk"
    return f"These labels show {' and '.join(found)}"


def nothing_found(diagnosis: Diagnosis) -> str:
    if not diagnosis.losses:
        return sentence(label_headline(diagnosis))
    return "No class or pair of classes has enough errors for a verdict."


def label_findings(diagnosis: Diagnosis) -> str:
    """What the audit of the labels found, or nothing if it found nothing."""
    issues, audit = diagnosis.label_issues, diagnosis.measurements.audit
    if not issues:
        return ""
    sure = [issue for issue in issues if issue.sure]
    suspected, likely = counted(len(issues), "suspected label"), counted(len(sure), "is", "are")
    text = f"Of {suspected}, {likely if sure else 'none is'} very likely wrong or missing."
    if audit and any(issue.split != "train" for issue in sure):
        text += f" With those corrected, the mAP would be {audit.corrected_map:.3f}."
    return text


def other_notes(diagnosis: Diagnosis) -> list[str]:
    """Without the one that the headline for labels alone gives."""
    said = not diagnosis.losses and diagnosis.geometry.size_verdicts_withheld
    return [note for note in diagnosis.notes if not (said and said in note)]


def first_step(diagnosis: Diagnosis) -> int | None:
    """The index of the first verdict that has something to run. "Add no more data" has nothing.

    A stable verdict goes before unstable ones, which are borne out far less often.
    """
    verdicts = diagnosis.verdicts
    actions = [at for at, verdict in enumerate(verdicts) if verdict.command]
    in_doubt = [verdict.unstable or verdict.source == "inconclusive" for verdict in verdicts]
    return min(actions, key=in_doubt.__getitem__, default=0) if verdicts else None


def also(verdict: Verdict) -> str:
    """Of a verdict that ranks above the first step."""
    stake = f"{case_name(verdict)} has {gain(verdict.map_gain)} mAP at stake"
    if verdict.command:
        return f"{stake}, but that verdict is unstable."
    return f"{stake}, and no command. {sentence(verdict.remedy)}"


def outlook_gain(outlook: Outlook, times: float) -> tuple[float, str]:
    """The gain at so many times the data, and its text with the interval."""
    (found,) = (found for found in outlook.gains if found.times == times)
    return found.ap_gain, f"{gain(found.ap_gain)} ({' to '.join(map(gain, found.interval))})"


def forecast_headline(forecast: Forecast) -> str:
    twice, four_times = (outlook_gain(forecast.total, times)[1] for times in FORECAST_TIMES)
    return (
        f"Twice the data would change the mAP by {twice}, and four times the data by {four_times}."
    )
