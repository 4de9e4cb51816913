"""The tables as CSV that a spreadsheet opens with every name still text."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any, Iterable, Sequence

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
XY = ("size_mean", "cv", "excess_cv")
COLUMNS = {
    "classes": (
        "name count train_count evaluated_count size_mean cv excess_cv heterogeneity bias_variance "
        "bias_variance_rank toward retention precision recall ap"
    ),
    "pairs": "a b bc mi mi_sampled total_entropy aleatoric_entropy tier rois errors",
    "verdicts": (
        "source suspected classes metric value toward errors errors_at_stake unstable remedy"
    ),
}


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    # The byte-order mark is what makes Excel read names in other scripts.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([map(_cell, row) for row in (header, *rows)])


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " | ".join(map(str, value))
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def _titles(key: str) -> list[str]:
    return [f"{key}_x", f"{key}_y"] if key in XY else [key]


def _cells(row: dict[str, Any], key: str) -> list[Any]:
    return (row[key] or [None, None]) if key in XY else [row[key]]


def write_tables(document: dict[str, Any], folder: Path) -> None:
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
