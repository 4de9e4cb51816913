"""The commands that need no model, on large input and on ten times as much."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator

import numpy as np

from a2e2_mm import diagnose_labels
from benchmarks.speed.clocks import FOLDER, Row, medians, python
from benchmarks.synthetic import Kind, synthetic_evidence, synthetic_labels


def _kinds(objects: int, classes: int = 37) -> list[Kind]:
    each = objects // classes // 2
    return [Kind(f"type{n}", (30 + 2 * (n // 2), 25 + n // 2), each, each) for n in range(classes)]


def _label_folder(boxes: int) -> Path:
    folder = FOLDER / f"labels{boxes}"
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        labels = synthetic_labels(_kinds(boxes, classes=10))
        starts = np.flatnonzero(np.diff(labels.image)) + 1
        for name, rows in zip(labels.image_names, np.split(np.arange(len(labels.label)), starts)):
            table = np.column_stack([labels.corners[rows].reshape(-1, 8), labels.label[rows]])
            np.savetxt(folder / f"{name}.txt", table, "%.1f " * 8 + "type%d 0")
        (folder / "done").touch()
    return folder


def _bare_parse(folder: Path) -> int:
    rows = (line.split() for path in folder.glob("*.txt") for line in path.read_text().splitlines())
    return sum(len([*map(float, fields[:8]), int(fields[9])]) for fields in rows)


def geometry() -> Iterator[Row]:
    usual, large = _label_folder(200_000), _label_folder(2_000_000)
    ours, bare = medians(lambda: diagnose_labels(usual), lambda: _bare_parse(usual))
    yield Row("`diagnose_labels`, 200,000 boxes in 20,000 files", ours, "a bare parse", bare)
    runs = [
        python("-m", "a2e2_mm", "geometry", f, "--work-dir", FOLDER / "out") for f in (large, usual)
    ]
    yield Row("`a2e2 geometry`, whole process with its report", runs[1][0], "a bare parse", bare)
    yield from _tenfold("`a2e2 geometry`, 2,000,000 boxes", runs)


def report() -> Iterator[Row]:
    runs = []
    for objects in (500_000, 50_000):
        kinds, folder = _kinds(objects), FOLDER / f"evidence{objects}"
        taken = {(a.name, b.name): 0.2 for a, b in zip(kinds[::2], kinds[1::2])}
        folder.mkdir(parents=True, exist_ok=True)
        synthetic_evidence(kinds, taken, dict.fromkeys(taken, 0.05)).save(folder / "evidence.npz")
        runs.append(python("-m", "a2e2_mm", "report", folder))
    yield from _tenfold("`a2e2 report`, 37 classes, 500,000 objects", runs)


def _tenfold(work: str, runs: list[tuple[float, float]]) -> Iterator[Row]:
    for unit, (large, usual) in zip(("", ", in GB"), zip(*runs)):
        yield Row(work + unit, large, "a tenth as many", usual)
