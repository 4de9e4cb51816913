"""The size and speed of the report for 37 classes and 500,000 objects.

python -m benchmarks.report_page
"""

from __future__ import annotations

import shutil
import statistics
import time
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any, Callable

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

from a2e2_mm import diagnose
from a2e2_mm.diagnosis.result import Diagnosis
from a2e2_mm.measure.label_audit import LabelIssue
from a2e2_mm.views.report import write_diagnosis
from benchmarks.synthetic import Kind, synthetic_evidence

FOLDER = Path("work_dirs/benchmarks/report_page")
CLASSES, TRAIN, VAL, SUSPECTS = 37, 9000, 4514, 20_000
CLICKS = {
    "a kind of loss": ("summary", '#summary a[href$="loss-class"]'),
    "a verdict": ("summary", "#summary .line a"),
    "the confusion matrix": ("summary", 'nav a[href="#confusion"]'),
    "a cell": ("confusion", '#matrix a[href$="cell-0-1"]'),
    "an object": ("objects?of=loss-class", '[data-view="objects"] .thumbnail'),
    "a decision": ("review", '#review [data-key="a"]'),
}
NEXT_FRAME = "new Promise(done => setTimeout(() => requestAnimationFrame(() => setTimeout(done))))"


def large_diagnosis() -> Diagnosis:
    """Every cell of its matrix has errors, and its images are noise, which JPEG cannot shrink."""
    kinds = [Kind(f"type {n}", (40 + n, 30), TRAIN, VAL) for n in range(CLASSES)]
    names = [kind.name for kind in kinds]
    taken = dict.fromkeys(permutations(names, 2), 0.004)
    evidence = synthetic_evidence(kinds, {**taken, **dict.fromkeys(zip(names, names[1:]), 0.1)})
    noise = np.random.default_rng(0).integers(64, 192, (1000, 400, 3), np.uint8)
    Image.fromarray(noise).save(FOLDER / "noise.jpg")
    paths = np.full(len(evidence.annotations.image_names), str(FOLDER / "noise.jpg"))
    labels = replace(evidence.annotations, image_paths=paths)
    issues = [
        LabelIssue(
            split="train",
            image=labels.image_names[labels.image[row]],
            label_file=labels.label_files[labels.image[row]],
            line=int(labels.line[row]),
            kind="wrong-class",
            label=names[labels.label[row]],
            suggested=names[labels.label[row] - 1],
            score=0.9,
            corners=tuple(labels.corners[row].ravel().tolist()),
            sure=True,
            image_index=labels.image[row],
            row=row,
        )
        for row in range(0, 13 * SUSPECTS, 13)
    ]
    return replace(diagnose(replace(evidence, annotations=labels)), label_issues=issues)


def time_in_browser(report: Path) -> None:
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(0)
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")

        def seconds(action: Callable[[], Any]) -> tuple[float, float]:
            """On the clock, and in CPU time of the page's process, up to the next frame."""
            cpu, start = busy(), time.perf_counter()
            action()
            page.evaluate(NEXT_FRAME)
            return time.perf_counter() - start, busy() - cpu

        page.goto(report.as_uri())
        times = {"opening": [seconds(page.reload)]}
        for name, (address, selector) in CLICKS.items():
            page.goto(f"{report.as_uri()}#{address}")
            page.evaluate(NEXT_FRAME)
            times[name] = [seconds(lambda at=selector: page.dispatch_event(at, "click"))]
    for name, runs in times.items():
        clock, cpu = map(statistics.median, zip(*runs))
        print(f"{name}: {clock:.2f} s on the clock, {cpu:.2f} s of CPU")


def main() -> None:
    report = (FOLDER / "report.html").resolve()
    if not report.exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        FOLDER.mkdir(parents=True)
        diagnosis, start = large_diagnosis(), time.process_time()
        write_diagnosis(diagnosis, FOLDER, FOLDER)
        print(f"writing: {time.process_time() - start:.1f} s of CPU")
    print(f"size: {report.stat().st_size / 1e6:.1f} MB")
    time_in_browser(report)


if __name__ == "__main__":
    main()
