"""Scalars, the four-quadrant picture and the verdict table, for a TensorBoard writer."""

from __future__ import annotations

import math
import re
from collections import Counter
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

import numpy as np
from PIL import Image

from a2e2_mm.diagnosis.result import SOURCES, Diagnosis
from a2e2_mm.measure.label_audit import LOOSE, MISSING, WRONG_CLASS
from a2e2_mm.views.formatting import VERDICT_COLUMNS, nothing_found, verdict_rows

CLASS_SCALARS = ("bias_variance", "retention", "precision", "recall", "ap")
PAIR_SCALARS = ("bc", "mi", "mi_sampled", "errors")


def summary(diagnosis: Diagnosis) -> dict[str, float]:
    """The same few keys at every validation, since MMEngine logs an absent key's last value."""
    sources = [verdict.source for verdict in diagnosis.verdicts]
    return {f"a2e2/{name}": float(sources.count(name)) for name in (*SOURCES, "inconclusive")}


def pairs_to_tag(diagnosis: Diagnosis, earlier: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """At most ``max_pair_tags`` over a whole run, and a pair once tagged keeps its curve.

    An untrained model confuses everything, so running estimates leave half the places free.
    """
    limit = diagnosis.measurements.evidence.settings.max_pair_tags
    judged = {verdict.classes for verdict in diagnosis.prescribed}
    ranked = sorted(
        diagnosis.pairs,
        key=lambda p: ((p.a, p.b) not in judged, -np.nan_to_num(p.errors), -np.nan_to_num(p.bc)),
    )
    if diagnosis.running:
        limit = max(len(earlier), limit // 2)
        ranked = [pair for pair in ranked if pair.errors]
    return list(dict.fromkeys([*earlier, *((pair.a, pair.b) for pair in ranked)]))[:limit]


def write(
    diagnosis: Diagnosis,
    writer: Any,
    pairs: Sequence[tuple[str, str]],
    quadrants: Path | None,
    with_metrics: bool,
) -> None:
    """``with_metrics`` adds those that MMEngine's own backend would write, were there one."""
    step = diagnosis.measurements.evidence.run.step
    metrics = {**diagnosis.metrics, **summary(diagnosis)} if with_metrics else {}
    for tag, value in _finite([*metrics.items(), *_scalars(diagnosis, pairs)]).items():
        writer.add_scalar(tag, value, step)
    writer.add_text("a2e2/verdicts", _markdown(diagnosis), step)
    if quadrants is not None and quadrants.is_file():
        with Image.open(quadrants) as picture:
            pixels = np.asarray(picture.convert("RGB"))
        writer.add_image("a2e2/quadrants", pixels, step, dataformats="HWC")
    writer.flush()


def portable_curves(diagnosis: Diagnosis, pairs: Sequence[tuple[str, str]]) -> dict[str, float]:
    """The scalars for other backends. MLflow drops them all if it refuses one name.

    Weights & Biases counts steps of its own, so ``a2e2/step`` is there to plot against.
    """
    curves = {"a2e2/step": float(diagnosis.measurements.evidence.run.step)}
    for tag, value in _finite(_scalars(diagnosis, pairs)).items():
        curves[re.sub(r"[^\w\-. /]|(?<=/)[./]|/$", _escape, tag)] = value
    return curves


def _escape(mark: re.Match[str]) -> str:
    return f"_{ord(mark[0]):x}_"  # By its code, so that "A+" and "A*" stay two curves.


def _finite(scalars: Iterable[tuple[str, Any]]) -> dict[str, float]:
    return {
        tag: float(value)
        for tag, value in scalars
        if isinstance(value, Real) and math.isfinite(value)
    }


def _scalars(diagnosis: Diagnosis, pairs: Sequence[tuple[str, str]]) -> Iterator[tuple[str, float]]:
    evidence = diagnosis.measurements.evidence
    if fit := evidence.fit:
        yield "a2e2/prior_precision", fit.prior_precision
        yield "a2e2/is_running_estimate", float(fit.running)
    for share, count in (diagnosis.error_breakdown or {}).items():
        yield f"a2e2/error_breakdown/{share}", count
    for loss in diagnosis.losses:
        yield f"a2e2/map_gain/{loss.kind}", loss.map_gain
        yield f"a2e2/error_kinds/{loss.kind}", loss.errors
    if diagnosis.measurements.audit:
        sure = Counter((issue.split, issue.kind) for issue in diagnosis.label_issues if issue.sure)
        # Only a real fit passes over the training objects.
        splits = [str(evidence.run.split), *(["train"] if fit and not fit.running else [])]
        for split, kind in product(splits, (WRONG_CLASS, MISSING, LOOSE)):
            yield f"a2e2/label_issues/{split}/{kind}", sure[split, kind]
    for row in diagnosis.classes:
        yield from ((f"a2e2/{name}/{row.name}", getattr(row, name)) for name in CLASS_SCALARS)
        yield from zip((f"a2e2/excess_cv_{axis}/{row.name}" for axis in "xy"), row.excess_cv)
    for pair in diagnosis.pairs:
        if (pair.a, pair.b) in pairs:
            yield from ((f"a2e2/{n}/{pair.a} vs {pair.b}", getattr(pair, n)) for n in PAIR_SCALARS)


def _markdown(diagnosis: Diagnosis) -> str:
    rows = [[_literal(cell) for cell in row] for row in verdict_rows(diagnosis)]
    lines = [
        f"| {' | '.join(row)} |" for row in (VERDICT_COLUMNS, ["---"] * len(VERDICT_COLUMNS), *rows)
    ]
    table = "\n".join(lines) if rows else nothing_found(diagnosis)
    return "\n\n".join([table, *map(_literal, diagnosis.notes)])


def _literal(text: str) -> str:
    """
    >>> _literal("<b>a|b")
    '&#60;b&#62;a&#124;b'
    """
    return re.sub(r"[<>&|*`\[\]\\\n]|\b_|_\b", lambda mark: f"&#{ord(mark[0])};", text)
