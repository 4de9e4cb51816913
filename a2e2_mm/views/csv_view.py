"""The tables as CSV that a spreadsheet opens with every name still text."""

from __future__ import annotations

import csv
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterable, Iterator, Sequence

import numpy as np

from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.evidence.records import Evidence
from a2e2_mm.measure.boxes import to_corners
from a2e2_mm.measure.error_kinds import CAUSES, KINDS
from a2e2_mm.measure.label_audit import LabelIssue

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
XY = ("size_mean", "cv", "excess_cv")
COLUMNS = {
    "classes": (
        "name count train_count evaluated_count size_mean cv excess_cv heterogeneity bias_variance "
        "bias_variance_rank toward retention precision recall ap"
    ),
    "pairs": "a b bc mi mi_sampled total_entropy aleatoric_entropy tier rois errors",
    "verdicts": (
        "source suspected classes metric value toward errors errors_at_stake unstable remedy "
        "map_gain command"
    ),
}
CORNERS = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]
ISSUE_FIELDS = ("split", "image", "label_file", "line", "kind", "label", "suggested")
ISSUE_COLUMNS = (*ISSUE_FIELDS, "score", *CORNERS)
ROWS_AT_ONCE = 50_000


@contextmanager
def _writer(path: Path) -> Iterator[Any]:
    # The byte-order mark is what makes Excel read names in other scripts.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        yield csv.writer(file)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with _writer(path) as writer:
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " | ".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def _titles(key: str) -> list[str]:
    return [f"{key}_x", f"{key}_y"] if key in XY else [key]


def _cells(row: dict[str, Any], key: str) -> list[Any]:
    return (row[key] or [None, None]) if key in XY else [row[key]]


def issue_row(issue: LabelIssue) -> list[Any]:
    fields = (getattr(issue, name) for name in ISSUE_FIELDS)
    return [*fields, round(issue.score, 4), *(round(value, 2) for value in issue.corners)]


def write_tables(diagnosis: Diagnosis, document: dict[str, Any], folder: Path) -> None:
    """A table with nothing to hold has only its header, so that none is left from a former run."""
    for name, listing in COLUMNS.items():
        keys = listing.split()
        header = [title for key in keys for title in _titles(key)]
        rows = ([cell for key in keys for cell in _cells(row, key)] for row in document[name])
        write_csv(folder / f"{name}.csv", header, rows)
    suspects = document["geometry"]["suspect_boxes"]
    header = ["where", "class", "problem", "size"]
    write_csv(
        folder / "suspect_boxes.csv", header, ([box[key] for key in header] for box in suspects)
    )
    confusion = document["confusion"] or {"labels": [], "matrix": []}
    rows = ([name, *row] for name, row in zip(confusion["labels"], confusion["matrix"]))
    write_csv(folder / "confusion.csv", ["true \\ predicted", *confusion["labels"]], rows)
    write_csv(
        folder / "losses.csv", ("kind", "by", "part", "errors", "map_gain"), _losses(diagnosis)
    )
    write_csv(folder / "label_issues.csv", ISSUE_COLUMNS, map(issue_row, diagnosis.label_issues))
    if outcomes := diagnosis.measurements.outcomes:
        evidence, errors, cells = (
            diagnosis.measurements.evidence,
            outcomes.prices.errors,
            outcomes.confusion,
        )
        kinds = {"kind": _texts(KINDS)[errors.kind], "cause": _texts(CAUSES)[errors.cause]}
        _write_objects(folder / "errors.csv", evidence, errors.truth, errors.detection, kinds)
        counted = np.flatnonzero(cells.taken_for >= 0)
        truth = np.append(counted, np.full(len(cells.background), -1))
        found = np.append(cells.detection[counted], cells.background)
        _write_objects(folder / "objects.csv", evidence, truth, found, {})


def _losses(diagnosis: Diagnosis) -> Iterator[tuple[Any, ...]]:
    for loss in diagnosis.losses:
        yield loss.kind, None, None, loss.errors, loss.map_gain
    for loss in diagnosis.losses:
        yield from ((loss.kind, "class", c.name, c.errors, c.map_gain) for c in loss.by_class)
        yield from ((loss.kind, "cause", c.cause, c.errors, c.map_gain) for c in loss.by_cause)
    for band in diagnosis.losses_by_shape:
        yield None, band.by, f"from {band.low:g}", band.errors, band.map_gain


def _texts(names: Iterable[str]) -> np.ndarray:
    """Cells to look up by index, in which -1 finds an empty one."""
    return np.array([*map(_cell, names), ""], object)


def _write_objects(
    path: Path, evidence: Evidence, truth: np.ndarray, found: np.ndarray, first: dict[str, Any]
) -> None:
    """A row for each pair of object and detection, where -1 is none. There can be millions."""
    labels, detections = evidence.annotations, evidence.detections
    assert evidence.truth is not None and detections is not None
    row, names = np.append(evidence.truth.row, -1)[truth], _texts(labels.classes)
    detected = found >= 0
    image, corners = np.empty(len(row), int), np.empty((len(row), 4, 2))
    image[detected], image[~detected] = (
        detections.image[found[detected]],
        labels.image[row[~detected]],
    )
    corners[detected] = to_corners(detections.box[found[detected]])
    corners[~detected] = labels.corners[row[~detected]]
    columns = {
        **first,
        "image": _texts(labels.image_names.tolist())[image],
        "label_file": _texts(labels.label_files.tolist())[image],
        "line": np.where(row >= 0, np.append(labels.line, 0)[row].astype(object), ""),
        "label": names[np.append(labels.label, -1)[row]],
        "detected": names[np.append(detections.label, -1)[found]],
        "score": np.where(
            detected, np.append(detections.score, 0)[found].round(4).astype(object), ""
        ),
        **dict(zip(CORNERS, corners.reshape(-1, 8).round().astype(int).T)),
    }
    with _writer(path) as writer:
        writer.writerow(columns)
        for start in range(0, len(row), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            writer.writerows(zip(*(column[part].tolist() for column in columns.values())))
